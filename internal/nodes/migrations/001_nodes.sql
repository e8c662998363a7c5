CREATE TABLE nodes (
    id      TEXT PRIMARY KEY,
    details TEXT NOT NULL, -- JSON
    seen    BIGINT NOT NULL
);

-- What the nodes share of ACME: the account, certificates and challenges.
CREATE TABLE acme (
    name   TEXT PRIMARY KEY,
    sealed BYTEA NOT NULL
);
