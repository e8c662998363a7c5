CREATE TABLE portal_sessions (
    hash    TEXT PRIMARY KEY, -- of the cookie
    sealed  BYTEA NOT NULL,   -- the person's tokens
    renewed BIGINT NOT NULL,
    expires BIGINT NOT NULL
);
CREATE INDEX portal_sessions_by_expiry ON portal_sessions (expires);
