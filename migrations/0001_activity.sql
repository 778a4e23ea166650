-- One row a call. Only types and syntax that SQLite and PostgreSQL share.
CREATE TABLE activity (
    -- The stream sequence of the event that opened the row.
    sequence    BIGINT PRIMARY KEY,
    request_id  TEXT NOT NULL UNIQUE,
    kind        TEXT NOT NULL,
    time_ms     BIGINT NOT NULL,
    revision    BIGINT NOT NULL,
    member      TEXT,
    project     TEXT,
    session     TEXT,
    server      TEXT,
    action      TEXT,
    status      TEXT NOT NULL,
    reason      TEXT,
    duration_ms BIGINT
);

-- Each filter reads its rows in page order. The partial indexes cost a row that they leave out nothing.
CREATE INDEX activity_by_member ON activity (member, sequence);
CREATE INDEX activity_by_server ON activity (server, sequence);
CREATE INDEX activity_by_project ON activity (project, sequence) WHERE project IS NOT NULL;
CREATE INDEX activity_by_action ON activity (action, sequence);
CREATE INDEX activity_by_status ON activity (status, sequence) WHERE status <> 'ok';
CREATE INDEX activity_by_kind ON activity (kind, sequence) WHERE kind <> 'tool';
CREATE INDEX activity_by_session ON activity (session, sequence) WHERE session IS NOT NULL;

-- The times that each block of sequences spans. It turns a period into a range of sequences,
-- which an index on time could not read in page order.
CREATE TABLE activity_blocks (
    first_sequence BIGINT PRIMARY KEY,
    earliest_ms    BIGINT NOT NULL,
    latest_ms      BIGINT NOT NULL
);

-- One row: the log that these tables were built from, and the last sequence applied.
CREATE TABLE activity_checkpoint (
    log     TEXT NOT NULL,
    applied BIGINT NOT NULL
);
INSERT INTO activity_checkpoint (log, applied) VALUES ('', 0);
