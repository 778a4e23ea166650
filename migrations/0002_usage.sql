-- Totals of the Activity rows up to `activity_checkpoint.rolled_up`, for each hour and each day.
CREATE TABLE usage_rollups (
    -- Which calls the row covers, and what its tallies are keyed by.
    slice    TEXT NOT NULL,
    span_ms  BIGINT NOT NULL,
    start_ms BIGINT NOT NULL,
    -- Empty for calls that have none.
    project  TEXT NOT NULL,
    -- The lowest among the calls. It tells a project from an earlier one of the same name.
    revision BIGINT NOT NULL,
    tallies  BYTEA NOT NULL,
    PRIMARY KEY (slice, span_ms, start_ms, project)
);
CREATE INDEX usage_rollups_by_start ON usage_rollups (start_ms);

ALTER TABLE activity_checkpoint ADD COLUMN rolled_up BIGINT NOT NULL DEFAULT 0;
-- Rollups that start before this time are deleted.
ALTER TABLE activity_checkpoint ADD COLUMN pruned_ms BIGINT NOT NULL DEFAULT 0;
