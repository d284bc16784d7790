-- One webhook endpoint and one key for many tenants' accounts. An account names its platform in its options.
CREATE TABLE platforms (
    id text COLLATE "C" PRIMARY KEY,
    gateway text NOT NULL,
    mode text NOT NULL CHECK (mode IN ('test', 'live')),
    sealed_secrets text NOT NULL,
    base_url text,
    created_at timestamptz NOT NULL,
    rejected_at timestamptz,
    rejection text
);
CREATE INDEX accounts_by_platform ON accounts ((options ->> 'platform')) WHERE options ->> 'platform' IS NOT NULL;
