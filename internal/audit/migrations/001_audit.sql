CREATE TABLE audit (
    id        TEXT PRIMARY KEY, -- starts with the time, so every index below is in order of it
    at        BIGINT NOT NULL,
    action    TEXT NOT NULL,
    refused   BIGINT NOT NULL,
    actor     TEXT NOT NULL,
    target    TEXT NOT NULL,
    job       TEXT NOT NULL,
    reference TEXT NOT NULL, -- what a cloud's log or a refusal's page calls it
    detail    TEXT NOT NULL
);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE INDEX audit_by_target ON audit (target, id);
CREATE INDEX audit_by_job ON audit (job, id) WHERE job <> '';
CREATE INDEX audit_by_reference ON audit (reference, id) WHERE reference <> '';
CREATE INDEX audit_refusals ON audit (id) WHERE refused = 1;
-- Most rows are tokens, which a search finds without an index.
CREATE INDEX audit_by_action ON audit (action, id) WHERE action <> 'token.issue';
