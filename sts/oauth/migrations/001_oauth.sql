-- A column named hash holds the SHA-256 of a secret, and details holds JSON.

CREATE TABLE sts_codes (
    hash       TEXT PRIMARY KEY,
    details    TEXT NOT NULL,
    used       BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sts_codes_expiry ON sts_codes (expires_at);

CREATE TABLE sts_device_codes (
    hash           TEXT PRIMARY KEY,
    user_code_hash TEXT NOT NULL UNIQUE,
    details        TEXT NOT NULL,
    decided        BIGINT NOT NULL,
    expires_at     BIGINT NOT NULL
);
CREATE INDEX sts_device_codes_expiry ON sts_device_codes (expires_at);

CREATE TABLE sts_sign_ins (
    id         TEXT PRIMARY KEY,
    details    TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    session    TEXT NOT NULL,   -- the browser's whose sign-out ends it, or empty
    person     TEXT NOT NULL
);
CREATE INDEX sts_sign_ins_person ON sts_sign_ins (person);
CREATE INDEX sts_sign_ins_session ON sts_sign_ins (session);
CREATE INDEX sts_sign_ins_expiry ON sts_sign_ins (expires_at);

-- Used tokens stay as long as their sign-in, so that reuse is noticed.
CREATE TABLE sts_refresh_tokens (
    hash    TEXT PRIMARY KEY,
    sign_in TEXT NOT NULL REFERENCES sts_sign_ins ON DELETE CASCADE,
    used_at BIGINT NOT NULL   -- 0 for the current token
);
CREATE INDEX sts_refresh_tokens_sign_in ON sts_refresh_tokens (sign_in);

CREATE TABLE sts_job_grants (
    hash       TEXT PRIMARY KEY,
    details    TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sts_job_grants_expiry ON sts_job_grants (expires_at);
