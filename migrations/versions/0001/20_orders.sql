-- An index that ends in "WHERE <always true>" serves only the queries that repeat that condition. Without it, the
-- planner may pick that index for a lookup by key while a new table has no statistics, and scan a whole tenant.

CREATE TABLE orders (
    tenant_id text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    reference text COLLATE "C" NOT NULL,
    amount bigint NOT NULL,
    currency text NOT NULL,
    mode text,
    status text COLLATE "C" NOT NULL,
    authorized bigint NOT NULL,
    captured bigint NOT NULL,
    refunded bigint NOT NULL,
    refund_pending bigint NOT NULL,
    disputed bigint NOT NULL,
    charged_back bigint NOT NULL,
    attention text[] NOT NULL,
    dismissed text[] NOT NULL,
    version integer NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
) WITH (fillfactor = 85);
CREATE UNIQUE INDEX orders_by_reference ON orders (tenant_id, reference) WHERE reference <> '';
CREATE INDEX orders_by_status ON orders (tenant_id, status, created_at, id) WHERE status <> '';
CREATE INDEX orders_for_attention ON orders (tenant_id, created_at, id) WHERE attention <> '{}';

CREATE TABLE payments (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    order_id text COLLATE "C",
    part bigint,
    mode text,
    reference text COLLATE "C",
    short_reference text COLLATE "C",
    snapshot json,
    alias_of text COLLATE "C",
    closed boolean NOT NULL,
    problem text,
    changed_at timestamptz NOT NULL,
    checked_at timestamptz,
    PRIMARY KEY (tenant_id, id, account_id),
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders
);
CREATE INDEX payments_by_order ON payments (tenant_id, order_id) WHERE order_id IS NOT NULL;
CREATE INDEX payments_unmatched ON payments (tenant_id, reference) WHERE order_id IS NULL AND id <> '';
CREATE INDEX payments_unmatched_short ON payments (tenant_id, short_reference)
    WHERE order_id IS NULL AND short_reference IS NOT NULL;

-- The fence. Rows are written once; an event's outcome is derived from the queue and its payment.
CREATE TABLE events (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    type text NOT NULL,
    subject text COLLATE "C",
    ignored text,
    facts json,
    received_at timestamptz NOT NULL DEFAULT now(),
    sealed_body bytea,
    PRIMARY KEY (tenant_id, account_id, id)
) WITH (toast_tuple_target = 8160);
-- Sealed bytes do not compress.
ALTER TABLE events ALTER sealed_body SET STORAGE EXTERNAL;
CREATE INDEX events_in_order ON events (tenant_id, account_id, seq) WHERE seq > 0;
CREATE INDEX events_by_subject ON events (tenant_id, subject) WHERE subject IS NOT NULL;

-- The queue: each row owes one read of its subject. Whoever wants a read only inserts, so it never waits for a worker.
CREATE TABLE reads (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    priority smallint NOT NULL,
    due_at timestamptz NOT NULL, -- While it is leased: when the lease ends.
    lease bigint,
    tries integer NOT NULL DEFAULT 0,
    event_id text COLLATE "C",
    claim json,
    made_at bigint,
    fault text,
    PRIMARY KEY (tenant_id, subject, account_id, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
CREATE INDEX reads_due ON reads (tenant_id, account_id, priority, due_at) WHERE seq > 0;
-- Events that were replayed or found in a list, apart from the many polls that share their priority.
CREATE INDEX reads_of_background_events ON reads (tenant_id, account_id, due_at)
    WHERE priority = 2 AND event_id IS NOT NULL;

CREATE TABLE audit (
    tenant_id text COLLATE "C" NOT NULL,
    seq bigint GENERATED ALWAYS AS IDENTITY, -- Drawn under the tenant's lock, so a tenant's rows commit in this order.
    at timestamptz NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    reason text,
    order_id text COLLATE "C",
    version integer,
    intent_key text COLLATE "C",
    state json, -- The order's status and amounts afterwards.
    detail json NOT NULL,
    PRIMARY KEY (tenant_id, seq)
);
CREATE INDEX audit_by_order ON audit (tenant_id, order_id, seq) WHERE order_id IS NOT NULL;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit trail is append-only' USING ERRCODE = 'insufficient_privilege';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse_change();
