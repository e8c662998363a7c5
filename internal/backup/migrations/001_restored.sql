-- A backup has one row here, and so has whatever is made from it, until the operator releases it.
CREATE TABLE restored (
    backed_up BIGINT NOT NULL
);
