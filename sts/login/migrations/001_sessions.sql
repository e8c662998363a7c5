CREATE TABLE sts_sessions (
    id           TEXT PRIMARY KEY,
    hash         TEXT NOT NULL UNIQUE, -- of the cookie
    principal    TEXT NOT NULL,        -- JSON
    participants TEXT NOT NULL,        -- a line of JSON each
    expires_at   BIGINT NOT NULL,
    person       TEXT NOT NULL,
    browser      TEXT NOT NULL,        -- in words
    device       TEXT NOT NULL         -- the hash of its id
);
CREATE INDEX sts_sessions_expiry ON sts_sessions (expires_at);
CREATE INDEX sts_sessions_person ON sts_sessions (person);
