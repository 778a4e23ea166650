-- Only types and syntax that SQLite and PostgreSQL share. postgres/ holds what the latter needs besides.

-- One row a call. Every index is written at its end, so a call costs the same however many there are.
CREATE TABLE activity (
    -- The stream sequence of the event that opened the row. To SQLite, INTEGER makes it the row's address.
    sequence      INTEGER PRIMARY KEY,
    request_id    BYTEA NOT NULL UNIQUE,
    time_ms       BIGINT NOT NULL,
    revision      BIGINT NOT NULL,
    -- Positions in the enums `Kind` and `Status`.
    kind          SMALLINT NOT NULL,
    status        SMALLINT NOT NULL,
    -- Codes from activity_labels, or 0 for none.
    member        INTEGER NOT NULL,
    project       INTEGER NOT NULL,
    server        INTEGER NOT NULL,
    action        INTEGER NOT NULL,
    model         INTEGER NOT NULL,
    -- How much of the names a member who was refused is not told: nothing, the tool's, or all.
    withheld      SMALLINT NOT NULL,
    session       TEXT,
    provider      TEXT,
    reason        TEXT,
    duration_ms   BIGINT,
    -- Null unless a model's provider reported them. The cost is in billionths.
    input_tokens  BIGINT,
    output_tokens BIGINT,
    cost          BIGINT,
    -- The gateway that sent the call, if several share the log.
    node          BIGINT
);
CREATE INDEX activity_running ON activity (sequence) WHERE status = 1;
CREATE INDEX activity_by_session ON activity (session, member, sequence) WHERE session IS NOT NULL;

-- The codes of each of the five columns count from 1.
CREATE TABLE activity_labels (
    dimension TEXT NOT NULL,
    code      BIGINT NOT NULL,
    label     TEXT NOT NULL,
    PRIMARY KEY (dimension, code),
    UNIQUE (dimension, label)
);

-- The same calls again, thousands to a row and packed by column. Filters and usage read these.
CREATE TABLE activity_segments (
    first_sequence BIGINT PRIMARY KEY,
    calls          BIGINT NOT NULL,
    earliest_ms    BIGINT NOT NULL,
    latest_ms      BIGINT NOT NULL,
    -- The most used first, since SQLite reaches a column by passing those before it.
    status         BYTEA NOT NULL,
    latency        BYTEA NOT NULL,
    kind           BYTEA NOT NULL,
    input_tokens   BYTEA NOT NULL,
    output_tokens  BYTEA NOT NULL,
    cost           BYTEA NOT NULL,
    withheld       BYTEA NOT NULL,
    model          BYTEA NOT NULL,
    hour           BYTEA NOT NULL,
    project        BYTEA NOT NULL,
    server         BYTEA NOT NULL,
    action         BYTEA NOT NULL,
    member         BYTEA NOT NULL,
    revision       BYTEA NOT NULL,
    in_session     BYTEA NOT NULL,
    sequence       BYTEA NOT NULL,
    time_ms        BYTEA NOT NULL
);

-- One row.
CREATE TABLE activity_checkpoint (
    -- The log that these tables were built from, and the last sequence applied.
    log       TEXT NOT NULL,
    applied   BIGINT NOT NULL,
    -- A random number that changes with the labels. It tells a writer whether those it remembers are current.
    labelling BIGINT NOT NULL,
    -- Calls from before this time may have been deleted.
    pruned_ms BIGINT NOT NULL
);
INSERT INTO activity_checkpoint VALUES ('', 0, 0, 0);
