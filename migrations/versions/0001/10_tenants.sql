-- Ids are compared byte by byte: it is faster, and an operating system's upgrade cannot reorder an index.

CREATE TABLE installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- Part of every idempotency key, so two installations on one gateway account never share one.
    id text NOT NULL DEFAULT gen_random_uuid(),
    directory_version bigint NOT NULL DEFAULT 0
);
INSERT INTO installation DEFAULT VALUES;

CREATE TABLE tenants (
    id text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    state text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'closing', 'closed')),
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE api_keys (
    tenant_id text COLLATE "C" NOT NULL REFERENCES tenants,
    id text COLLATE "C" NOT NULL,
    name text NOT NULL,
    role text NOT NULL CHECK (role IN ('read', 'app', 'operator', 'admin')),
    digest text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, digest)
);

CREATE TABLE accounts (
    tenant_id text COLLATE "C" NOT NULL REFERENCES tenants,
    id text COLLATE "C" NOT NULL,
    gateway text NOT NULL,
    mode text NOT NULL CHECK (mode IN ('test', 'live')),
    sealed_secrets text NOT NULL,
    identity text NOT NULL,
    base_url text,
    requests_per_second double precision NOT NULL,
    reference_key text NOT NULL,
    reference_prefix text NOT NULL,
    shadow boolean NOT NULL,
    options json NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX accounts_by_identity ON accounts (identity);

-- Processes cache accounts and keys, and watch this one number to know when to forget them.
CREATE FUNCTION raise_directory_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE installation SET directory_version = directory_version + 1;
    RETURN NULL;
END $$;
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON accounts
    FOR EACH ROW EXECUTE FUNCTION raise_directory_version();
CREATE TRIGGER changed AFTER UPDATE OR DELETE ON api_keys FOR EACH ROW EXECUTE FUNCTION raise_directory_version();

-- One token bucket for each account, shared by all workers. Its row lock also serialises the account's claims.
CREATE TABLE budgets (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    rate double precision NOT NULL,
    tokens double precision NOT NULL,
    refilled_at timestamptz NOT NULL DEFAULT now(),
    failures integer NOT NULL DEFAULT 0,
    blocked_until timestamptz NOT NULL DEFAULT now(),
    fault text,
    fault_detail text,
    fault_since timestamptz,
    fault_at timestamptz,
    PRIMARY KEY (tenant_id, account_id),
    FOREIGN KEY (tenant_id, account_id) REFERENCES accounts
) WITH (fillfactor = 30);

CREATE FUNCTION tokens_now(b budgets) RETURNS double precision LANGUAGE sql STABLE AS $$
    SELECT least(greatest(b.rate / 2, 1), b.tokens + b.rate * greatest(date_part('epoch', now() - b.refilled_at), 0))
$$;

-- Counts only: a forged delivery leaves nothing of its own in the database.
CREATE TABLE rejections (
    tenant_id text COLLATE "C" NOT NULL,
    account_id text COLLATE "C" NOT NULL,
    code text NOT NULL,
    detail text NOT NULL,
    count bigint NOT NULL,
    first_at timestamptz NOT NULL,
    last_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, account_id, code),
    FOREIGN KEY (tenant_id, account_id) REFERENCES accounts
);

-- Whoever changes a tenant's orders holds its lock. Only the first tenant is waited for, and briefly, with no other
-- lock held: so there is no deadlock, and a busy tenant does not hold up the rest of a batch.
CREATE FUNCTION lock_tenants(wanted text[]) RETURNS text[] LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
BEGIN
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtextextended(wanted[1], 0));
    EXCEPTION WHEN lock_not_available THEN
        NULL;
    END;
    RETURN ARRAY(SELECT id FROM unnest(wanted) AS id WHERE pg_try_advisory_xact_lock(hashtextextended(id, 0)));
END $$;
