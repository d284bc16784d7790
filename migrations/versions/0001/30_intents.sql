CREATE TABLE intents (
    tenant_id text COLLATE "C" NOT NULL,
    order_id text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    kind text NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    payment_id text COLLATE "C",
    amount bigint NOT NULL,
    currency text NOT NULL,
    final boolean NOT NULL,
    method json,
    sent_by text NOT NULL,
    request json NOT NULL,
    tag text COLLATE "C" NOT NULL,
    idempotency_key text NOT NULL,
    identity text NOT NULL,
    wire json,
    captured_before bigint NOT NULL,
    state text COLLATE "C" NOT NULL,
    paused boolean NOT NULL,
    needs_review boolean NOT NULL,
    cancel_requested boolean NOT NULL,
    code text,
    detail text,
    gateway_id text COLLATE "C",
    seen boolean NOT NULL,
    due_at timestamptz NOT NULL,
    not_before timestamptz NOT NULL,
    forced_at timestamptz,
    retry_until timestamptz NOT NULL,
    max_attempts integer NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, order_id, key),
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders,
    FOREIGN KEY (tenant_id, account_id) REFERENCES accounts
) WITH (fillfactor = 85);
CREATE UNIQUE INDEX intents_by_tag ON intents (tenant_id, tag) WHERE kind = 'charge';
CREATE INDEX intents_by_state ON intents (tenant_id, state, created_at, tag) WHERE state <> '';
CREATE INDEX intents_by_kind ON intents (tenant_id, account_id, kind, created_at, tag) WHERE number >= 0;
CREATE INDEX intents_for_review ON intents (tenant_id, created_at, tag) WHERE needs_review;

CREATE TABLE attempts (
    tenant_id text COLLATE "C" NOT NULL,
    order_id text COLLATE "C" NOT NULL,
    intent_key text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    started_at timestamptz NOT NULL,
    lease_until timestamptz NOT NULL,
    outcome text NOT NULL,
    code text,
    detail text,
    finished_at timestamptz,
    PRIMARY KEY (tenant_id, order_id, intent_key, number),
    FOREIGN KEY (tenant_id, order_id, intent_key) REFERENCES intents
);

CREATE VIEW intents_with_attempts AS
SELECT i.*, (
    SELECT coalesce(json_agg(a ORDER BY a.number), '[]') FROM attempts AS a
    WHERE (a.tenant_id, a.order_id, a.intent_key) = (i.tenant_id, i.order_id, i.key)
) AS attempts
FROM intents AS i;

-- A tenant-wide pause. Empty text stands for every kind, or every account.
CREATE TABLE holds (
    tenant_id text COLLATE "C" NOT NULL REFERENCES tenants,
    kind text NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    reason text NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, kind, account_id)
);
