-- What another token service last said of each of its people.
CREATE TABLE sts_statements (
    person       TEXT PRIMARY KEY,
    statement    BYTEA NOT NULL,  -- sealed JSON, with any refresh token
    checked_at   BIGINT NOT NULL,
    asking_until BIGINT NOT NULL, -- one node at a time uses the refresh token
    expires_at   BIGINT NOT NULL
);
CREATE INDEX sts_statements_expiry ON sts_statements (expires_at);
