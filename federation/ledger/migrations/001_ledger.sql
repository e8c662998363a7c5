CREATE TABLE ledger (
    job          TEXT NOT NULL, -- or a feed, for what it holds
    charge       TEXT NOT NULL, -- names the thing charged, so that it is written once
    at           BIGINT NOT NULL,
    month        TEXT NOT NULL, -- 2027-01, in UTC
    person       TEXT NOT NULL,
    organisation TEXT NOT NULL, -- which owes
    project      TEXT NOT NULL,
    provider     TEXT NOT NULL, -- the organisation that is owed
    site         TEXT NOT NULL,
    to_site      TEXT NOT NULL,
    kind         TEXT NOT NULL,
    bytes        BIGINT NOT NULL,
    usd          DOUBLE PRECISION NOT NULL,
    failed_usd   DOUBLE PRECISION NOT NULL, -- the same, if it is for an attempt that did not win
    PRIMARY KEY (job, charge)
);
CREATE INDEX ledger_by_month ON ledger (month, job);

-- The three tables of sums below change in the transaction that writes the ledger.

-- Rows with an empty person are the sums of a project's others, and serve all that needs no names.
CREATE TABLE ledger_months (
    month        TEXT NOT NULL,
    person       TEXT NOT NULL,
    organisation TEXT NOT NULL,
    project      TEXT NOT NULL,
    provider     TEXT NOT NULL,
    site         TEXT NOT NULL,
    moved        BIGINT NOT NULL,
    computed     BIGINT NOT NULL,
    usd          DOUBLE PRECISION NOT NULL,
    failed_usd   DOUBLE PRECISION NOT NULL, -- these two are parts of usd
    storage_usd  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (month, person, organisation, project, provider, site)
);

-- Likewise.
CREATE TABLE ledger_days (
    person       TEXT NOT NULL,
    day          TEXT NOT NULL,
    organisation TEXT NOT NULL,
    project      TEXT NOT NULL,
    usd          DOUBLE PRECISION NOT NULL,
    saved        DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (person, day, organisation, project)
);

-- A meter counts for one budget or quota.
CREATE TABLE ledger_meters (
    meter    TEXT NOT NULL,
    month    TEXT NOT NULL,
    usd      DOUBLE PRECISION NOT NULL,
    computed BIGINT NOT NULL,
    PRIMARY KEY (meter, month)
);

-- What running jobs have been promised and not yet been charged.
CREATE TABLE ledger_holds (
    job      TEXT NOT NULL,
    meter    TEXT NOT NULL,
    charge   TEXT NOT NULL, -- empty for what is left of the plan's estimate
    usd      DOUBLE PRECISION NOT NULL,
    computed BIGINT NOT NULL,
    PRIMARY KEY (job, meter, charge)
);
CREATE INDEX ledger_holds_by_meter ON ledger_holds (meter);
