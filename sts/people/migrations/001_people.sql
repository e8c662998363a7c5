CREATE TABLE sts_people (
    id            TEXT PRIMARY KEY, -- the subject in tokens
    provider      TEXT NOT NULL,
    subject       TEXT NOT NULL,    -- the provider's own
    name          TEXT NOT NULL,
    disabled      BIGINT NOT NULL,
    -- A sign-in lasts for the mark that it was made under; a job lasts until one set by disabling.
    mark          BIGINT NOT NULL,
    disabled_mark BIGINT NOT NULL
);
CREATE INDEX sts_people_name ON sts_people (name);
