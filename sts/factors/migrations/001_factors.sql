CREATE TABLE sts_factors (
    person     TEXT NOT NULL,
    id         TEXT NOT NULL,   -- for a recovery code, its hash
    kind       TEXT NOT NULL,
    label      TEXT NOT NULL,
    secret     BYTEA NOT NULL,  -- sealed
    counter    BIGINT NOT NULL, -- the last time step or signature count that was used
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL, -- or 0
    PRIMARY KEY (person, id)
);

-- Browsers that have passed a second factor.
CREATE TABLE sts_devices (
    person     TEXT NOT NULL,
    hash       TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (person, hash)
);
CREATE INDEX sts_devices_expiry ON sts_devices (expires_at);
