-- Unlogged: these are written all the time, and a crash that empties them only restarts the counts.

CREATE UNLOGGED TABLE processes (
    id text COLLATE "C" PRIMARY KEY,
    role text NOT NULL,
    release text NOT NULL,
    seen_at timestamptz NOT NULL
) WITH (fillfactor = 30);

-- Every process adds its counts here, so any server can answer for all of them.
CREATE UNLOGGED TABLE counters (
    name text COLLATE "C" NOT NULL,
    labels text COLLATE "C" NOT NULL,
    value double precision NOT NULL,
    PRIMARY KEY (name, labels)
) WITH (fillfactor = 30);
