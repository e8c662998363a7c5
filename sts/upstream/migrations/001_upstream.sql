-- What another token service last said of each of its people.
CREATE TABLE sts_statements (
    person       TEXT PRIMARY KEY,
    statement    BYTEA NOT NULL,  -- sealed JSON, with any refresh token
    checked_at   BIGINT NOT NULL,
    asking_until BIGINT NOT NULL, -- one node at a time uses the refresh token
    expires_at   BIGINT NOT NULL,
    signed_out   BIGINT NOT NULL  -- when the person was last known to sign out there
);
CREATE INDEX sts_statements_expiry ON sts_statements (expires_at);

-- What an OpenID provider knows a browser's session by.
CREATE TABLE sts_provider_sessions (
    id         TEXT PRIMARY KEY,
    session    TEXT NOT NULL,
    person     TEXT NOT NULL,
    sid        TEXT NOT NULL,  -- hashed with the provider's name, as sub is
    sub        TEXT NOT NULL,
    hint       BYTEA NOT NULL, -- the ID token, sealed
    expires_at BIGINT NOT NULL
);
CREATE INDEX sts_provider_sessions_sid ON sts_provider_sessions (sid);
CREATE INDEX sts_provider_sessions_sub ON sts_provider_sessions (sub);
CREATE INDEX sts_provider_sessions_expiry ON sts_provider_sessions (expires_at);
