-- Each request to join this server. An organisation that asks again gets another row.
CREATE TABLE partners (
    id       TEXT PRIMARY KEY,
    name     TEXT NOT NULL,
    url      TEXT NOT NULL,
    contact  TEXT NOT NULL,
    pins     TEXT NOT NULL, -- separated by spaces
    answer   TEXT NOT NULL, -- what its domain must serve
    asked    BIGINT NOT NULL,
    state    TEXT NOT NULL, -- asked, then declined or approved, then ended or replaced
    proof    TEXT NOT NULL,
    why      TEXT NOT NULL, -- it is not proven further
    checked  BIGINT NOT NULL,
    answered BIGINT NOT NULL -- when a check last reached it
);
CREATE UNIQUE INDEX partners_current ON partners (name) WHERE state IN ('approved', 'ended');

-- This server's own requests to join others.
CREATE TABLE memberships (
    id     TEXT PRIMARY KEY,
    server TEXT NOT NULL,
    answer TEXT NOT NULL,
    asked  BIGINT NOT NULL
);
