-- The nodes' terms.
CREATE TABLE runners (
    id   TEXT PRIMARY KEY,
    seen BIGINT NOT NULL
);

CREATE TABLE enrolments (
    token_hash TEXT PRIMARY KEY,
    site       TEXT NOT NULL,
    expires    BIGINT NOT NULL,
    agent      TEXT NOT NULL -- empty until the token is used
);

CREATE TABLE agents (
    id       TEXT PRIMARY KEY,
    site     TEXT NOT NULL,
    programs BIGINT NOT NULL,
    enrolled BIGINT NOT NULL,
    seen     BIGINT NOT NULL,
    slots    BIGINT NOT NULL DEFAULT 1 -- the tasks that it runs at once
);
CREATE INDEX agents_by_site ON agents (site);

CREATE TABLE drained_sites (
    site TEXT PRIMARY KEY
);

-- As their last token described them.
CREATE TABLE people (
    subject     TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    folded      TEXT NOT NULL, -- the name in lower case
    provider    TEXT NOT NULL,
    group_names TEXT NOT NULL, -- JSON
    seen        BIGINT NOT NULL
);
CREATE INDEX people_by_name ON people (folded);

CREATE TABLE jobs (
    id           TEXT PRIMARY KEY,
    owner        TEXT NOT NULL,
    owner_name   TEXT NOT NULL,
    organisation TEXT NOT NULL,
    project      TEXT NOT NULL,
    request_key  TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    plan_only    BIGINT NOT NULL,
    state        TEXT NOT NULL DEFAULT 'running', -- as in the report
    leases       TEXT NOT NULL,            -- JSON: their names, by site
    output       BYTEA NOT NULL,           -- so that it sorts by bytes in any locale
    sealed_order BYTEA NOT NULL,           -- JSON
    report       TEXT NOT NULL,            -- JSON
    sealed_grant BYTEA,                    -- NULL once the job is closed
    created      BIGINT NOT NULL,
    verdict      TEXT NOT NULL DEFAULT '', -- JSON, written once
    paused       TEXT NOT NULL DEFAULT '',
    hold         TEXT NOT NULL DEFAULT '', -- approval or budget, until it is resumed
    ceiling      DOUBLE PRECISION NOT NULL DEFAULT 0,
    allowed      BIGINT NOT NULL DEFAULT 0, -- a person has set the ceiling
    wasted       DOUBLE PRECISION NOT NULL DEFAULT 0, -- on attempts that did not win
    ended        BIGINT NOT NULL DEFAULT 0, -- its owner has the result, and the output is free
    closed       BIGINT NOT NULL DEFAULT 0, -- it has cleaned up and given up its grant
    runner       TEXT REFERENCES runners (id) ON DELETE SET NULL,
    UNIQUE (owner, request_key)
);
CREATE INDEX jobs_by_owner ON jobs (owner, created, id, state, project) WHERE plan_only = 0;
CREATE INDEX jobs_by_project ON jobs (organisation, project, created, id, state) WHERE plan_only = 0;
CREATE INDEX jobs_by_organisation ON jobs (organisation, created, id, state) WHERE plan_only = 0;
CREATE INDEX jobs_unfinished ON jobs (owner) WHERE ended = 0;
CREATE INDEX jobs_writing ON jobs (output) WHERE ended = 0 AND plan_only = 0;
CREATE INDEX jobs_by_runner ON jobs (runner, closed);
CREATE INDEX jobs_free ON jobs (created) WHERE closed = 0 AND runner IS NULL;
CREATE INDEX jobs_open ON jobs (ended) WHERE closed = 0;

-- Each person's own, so that nobody learns of another's file, or gets it by its digest.
CREATE TABLE uploads (
    owner    TEXT NOT NULL,
    sha256   TEXT NOT NULL,
    size     BIGINT NOT NULL,
    received BIGINT NOT NULL, -- equals size only once the digest has been checked
    hash     BYTEA NOT NULL,  -- the state of SHA-256 after those bytes
    used     BIGINT NOT NULL,
    PRIMARY KEY (owner, sha256)
);

CREATE TABLE upload_chunks (
    owner  TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    start  BIGINT NOT NULL,
    sealed BYTEA NOT NULL,
    PRIMARY KEY (owner, sha256, start),
    FOREIGN KEY (owner, sha256) REFERENCES uploads (owner, sha256) ON DELETE CASCADE
);

-- The uploads that open jobs need.
CREATE TABLE job_uploads (
    job    TEXT NOT NULL REFERENCES jobs (id),
    owner  TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (job, sha256),
    FOREIGN KEY (owner, sha256) REFERENCES uploads (owner, sha256)
);

CREATE TABLE tasks (
    job        TEXT NOT NULL REFERENCES jobs (id),
    name       TEXT NOT NULL,
    site       TEXT NOT NULL,
    project    TEXT NOT NULL,             -- with the site and the lease, its queue
    lease      TEXT NOT NULL,
    kind       TEXT NOT NULL,
    closing    BIGINT NOT NULL,
    size       BIGINT NOT NULL,
    created    BIGINT NOT NULL,
    due        BIGINT NOT NULL,           -- when a queued task may start, or a running one's lease ends
    state      TEXT NOT NULL DEFAULT 'queued', -- then running, done or failed
    stopping   BIGINT NOT NULL DEFAULT 0,
    attempt    BIGINT NOT NULL DEFAULT 0,
    failures   BIGINT NOT NULL DEFAULT 0,
    agent      TEXT NOT NULL DEFAULT '',
    bytes_done BIGINT NOT NULL DEFAULT 0,
    status     TEXT NOT NULL DEFAULT '',  -- what its cluster last said
    activity   BIGINT NOT NULL DEFAULT 0,
    active     BIGINT NOT NULL DEFAULT 0, -- when activity last changed
    avoidable  TEXT NOT NULL DEFAULT '',  -- the sites that it needs and its job does not, between spaces
    sealed_task BYTEA NOT NULL,           -- JSON
    outcome    TEXT NOT NULL DEFAULT '',  -- JSON: the result if done, the failure if failed
    PRIMARY KEY (job, name)
);
CREATE INDEX tasks_queued ON tasks (site, project, lease, created, due) WHERE state = 'queued';
CREATE INDEX tasks_avoidable ON tasks (avoidable) WHERE state = 'queued' AND avoidable <> '';
CREATE INDEX tasks_at_work ON tasks (site, project, lease) WHERE state = 'running';
CREATE INDEX tasks_running ON tasks (due) WHERE state = 'running';

CREATE TABLE queues (
    site    TEXT NOT NULL,
    project TEXT NOT NULL, -- ORGANISATION/PROJECT
    lease   TEXT NOT NULL,
    served  BIGINT NOT NULL, -- the number of the site's turn that it last had
    PRIMARY KEY (site, project, lease)
);

CREATE TABLE task_logs (
    job     TEXT NOT NULL,
    task    TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    text    BYTEA,
    error   BYTEA,
    PRIMARY KEY (job, task, attempt),
    FOREIGN KEY (job, task) REFERENCES tasks (job, name)
);

-- What each person's jobs have measured, for the plans of later ones.
CREATE TABLE experience (
    owner    TEXT NOT NULL,
    programs TEXT NOT NULL, -- their digest
    measured TEXT NOT NULL, -- JSON
    at       BIGINT NOT NULL,
    PRIMARY KEY (owner, programs)
);

CREATE TABLE link_speeds (
    link  TEXT PRIMARY KEY,          -- "FROM TO"
    speed DOUBLE PRECISION NOT NULL, -- bytes a second
    at    BIGINT NOT NULL
);

CREATE TABLE feeds (
    id             TEXT PRIMARY KEY,
    name           TEXT NOT NULL,
    owner          TEXT NOT NULL,
    owner_name     TEXT NOT NULL,
    account        TEXT NOT NULL, -- owns its jobs
    account_name   TEXT NOT NULL,
    organisation   TEXT NOT NULL,
    project        TEXT NOT NULL,
    sealed_grant   BYTEA NOT NULL,
    sealed_webhook BYTEA NOT NULL,
    turn           BIGINT NOT NULL DEFAULT 0, -- goes up with every change
    due            BIGINT NOT NULL DEFAULT 0, -- when it next needs a look
    paused         TEXT NOT NULL,             -- why
    removing       BIGINT NOT NULL DEFAULT 0,
    sealed_definition BYTEA NOT NULL,         -- JSON
    sealed_progress   BYTEA NOT NULL,         -- JSON
    UNIQUE (owner, name)
);
CREATE INDEX feeds_due ON feeds (due);

-- So that an agent can tell their folders from those of feeds that are newer than a restored database.
CREATE TABLE removed_feeds (
    id TEXT PRIMARY KEY
);

CREATE TABLE feed_uploads (
    feed   TEXT NOT NULL REFERENCES feeds (id) ON DELETE CASCADE,
    owner  TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (feed, sha256),
    FOREIGN KEY (owner, sha256) REFERENCES uploads (owner, sha256)
);

CREATE TABLE feed_slots (
    feed   TEXT NOT NULL REFERENCES feeds (id) ON DELETE CASCADE,
    period BIGINT NOT NULL,
    site   TEXT NOT NULL,
    volume TEXT NOT NULL, -- JSON: the GB of map output from each input
    PRIMARY KEY (feed, period)
);
