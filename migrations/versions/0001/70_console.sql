-- Counts for the console's charts, by the minute. The tenant '' stands for all tenants together.
-- The slots are a ring of a little over a day: a new minute overwrites an old one, so nothing needs pruning.
CREATE TABLE activity (
    tenant_id text COLLATE "C" NOT NULL,
    slot integer NOT NULL,
    minute timestamptz NOT NULL,
    events bigint NOT NULL,
    ignored bigint NOT NULL,
    succeeded bigint NOT NULL,
    retried bigint NOT NULL,
    failed bigint NOT NULL,
    lags bigint NOT NULL,
    lag_seconds double precision NOT NULL,
    PRIMARY KEY (tenant_id, slot)
) WITH (fillfactor = 70);

-- How far each account's events have been counted. The account '' stands for the tenant's audit trail.
CREATE TABLE activity_cursors (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    PRIMARY KEY (tenant_id, account_id)
) WITH (fillfactor = 50);

CREATE TABLE activity_turn (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    due_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO activity_turn DEFAULT VALUES;

-- Who is signed in is sealed in the cookie. The row only says that the session has not ended.
CREATE TABLE console_sessions (
    id text COLLATE "C" PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
CREATE INDEX console_sessions_by_expiry ON console_sessions (expires_at);

-- One row for each form that was sent, so that sending it again, to any server, does nothing more.
CREATE TABLE console_submissions (
    session_id text COLLATE "C" NOT NULL REFERENCES console_sessions ON DELETE CASCADE,
    id text COLLATE "C" NOT NULL,
    location text,
    sealed_notice bytea,
    PRIMARY KEY (session_id, id)
);
