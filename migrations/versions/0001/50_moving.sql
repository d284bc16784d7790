CREATE FUNCTION movements_of(snapshot json)
RETURNS TABLE (kind text, id text, at timestamptz, amount bigint, state text, tag text, reversed boolean)
LANGUAGE sql STABLE AS $$
    SELECT left(list.key, -1), m.* FROM json_each(snapshot) AS list,
        json_to_recordset(list.value) AS m(id text, at timestamptz, amount bigint, state text, tag text, reversed boolean)
    WHERE list.key IN ('captures', 'refunds', 'disputes')
$$;

-- Only an index, by time, into payments.snapshot. It holds no amount, state or order, so a row is written once and
-- cannot disagree with the payment. Where a gateway corrects a time, the old row matches nothing and is passed over.
CREATE TABLE movement_times (
    tenant_id text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    payment_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, at, payment_id, account_id, kind, id)
);

CREATE FUNCTION index_movements() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO movement_times
    SELECT p.tenant_id, m.at, p.id, p.account_id, m.kind, m.id FROM written AS p, movements_of(p.snapshot) AS m
    WHERE m.at IS NOT NULL ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER inserted AFTER INSERT ON payments REFERENCING NEW TABLE AS written EXECUTE FUNCTION index_movements();
CREATE TRIGGER updated AFTER UPDATE ON payments REFERENCING NEW TABLE AS written EXECUTE FUNCTION index_movements();

ALTER TABLE tenants ADD closed_at timestamptz, ADD erased_at timestamptz;
CREATE INDEX tenants_leaving ON tenants (id) WHERE state <> 'open' AND erased_at IS NULL;

-- How far retention has walked each account's events, by seq. That spares the events table an index on age.
CREATE TABLE retention (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    bodies_to bigint NOT NULL DEFAULT 0,
    fences_to bigint NOT NULL DEFAULT 0,
    revisit bigint, -- The first fence that this pass left because it was still owed a read.
    due_at timestamptz NOT NULL DEFAULT now() + interval '1 hour',
    finished_at timestamptz,
    PRIMARY KEY (tenant_id, account_id),
    FOREIGN KEY (tenant_id, account_id) REFERENCES accounts
);
CREATE INDEX retention_due ON retention (due_at);

CREATE FUNCTION start_retention() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO retention (tenant_id, account_id) VALUES (NEW.tenant_id, NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER retained AFTER INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION start_retention();
