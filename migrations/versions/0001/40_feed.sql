-- Keys with a role across all tenants. They have no audit trail to be in, so the row says who made and revoked it.
CREATE TABLE platform_keys (
    id text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    role text NOT NULL CHECK (role IN ('read', 'app', 'operator', 'admin')),
    digest text COLLATE "C" NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    created_by text NOT NULL,
    revoked_at timestamptz,
    revoked_by text
);
CREATE TRIGGER changed AFTER UPDATE OR DELETE ON platform_keys FOR EACH ROW EXECUTE FUNCTION raise_directory_version();

CREATE TABLE feed (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    epoch text NOT NULL DEFAULT left(CAST(gen_random_uuid() AS text), 8)
);
INSERT INTO feed DEFAULT VALUES;

-- The feed across tenants: runs of one tenant's audit rows, listed by one writer at a time after they have committed.
-- Unlike an order by transaction id, it survives a dump and restore, and no long transaction holds it up.
CREATE TABLE feed_spans (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id text COLLATE "C" NOT NULL,
    after_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    listed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX feed_spans_by_tenant ON feed_spans (tenant_id, last_seq);

CREATE TABLE subscriptions (
    tenant_id text COLLATE "C" NOT NULL REFERENCES tenants,
    name text COLLATE "C" NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY, -- A name that is used again starts a new log.
    max_attempts integer NOT NULL,
    sealed_secrets bytea NOT NULL, -- With the URL, which may hold a token.
    rotated_at timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    after_seq bigint NOT NULL, -- Every change up to this audit row has been tried, and is in the log.
    failures integer NOT NULL DEFAULT 0,
    last_error text,
    paused_until timestamptz NOT NULL DEFAULT now(),
    lease bigint,
    leased_until timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, name)
) WITH (fillfactor = 30);

-- No foreign key to its subscription: deleting that must be quick, and retention clears the log later.
CREATE TABLE deliveries (
    tenant_id text COLLATE "C" NOT NULL,
    subscription_id bigint NOT NULL,
    seq bigint NOT NULL,
    state text COLLATE "C" NOT NULL CHECK (state IN ('pending', 'delivered', 'failed')),
    tries integer NOT NULL, -- Since the last redelivery.
    attempts json NOT NULL,
    due_at timestamptz,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, subscription_id, seq)
);
CREATE INDEX deliveries_due ON deliveries (tenant_id, subscription_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_undelivered ON deliveries (tenant_id, subscription_id, state, seq) WHERE state <> 'delivered';
CREATE INDEX deliveries_by_age ON deliveries (updated_at);

-- It came from the gateway's list, so it says nothing of whether webhooks arrive.
ALTER TABLE events ADD listed boolean NOT NULL DEFAULT false;

CREATE TABLE catch_ups (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL CHECK (kind IN ('periodic', 'resync')),
    since timestamptz NOT NULL,
    next_page text, -- The gateway's cursor, while its events are being listed.
    began_at timestamptz, -- When the first of those pages was asked for.
    after_payment text COLLATE "C", -- Set while known payments are being queued.
    due_at timestamptz, -- While it is leased: when the lease ends. Null: a resync that is done.
    lease bigint,
    failures integer NOT NULL DEFAULT 0,
    error text,
    finished_at timestamptz,
    PRIMARY KEY (tenant_id, account_id, kind),
    FOREIGN KEY (tenant_id, account_id) REFERENCES accounts ON DELETE CASCADE
) WITH (fillfactor = 50);
CREATE INDEX catch_ups_due ON catch_ups (due_at) WHERE due_at IS NOT NULL;

-- The jitter spreads out accounts that were made together.
CREATE FUNCTION plan_catch_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO catch_ups (tenant_id, account_id, kind, since, due_at)
    VALUES (NEW.tenant_id, NEW.id, 'periodic', now(), now() + interval '15 minutes' * (1 + random()));
    RETURN NULL;
END $$;
CREATE TRIGGER plan_catch_up AFTER INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION plan_catch_up();
