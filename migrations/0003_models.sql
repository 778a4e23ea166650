-- Model requests. The counts are null unless the provider reported them.
ALTER TABLE activity ADD COLUMN provider TEXT;
ALTER TABLE activity ADD COLUMN model TEXT;
ALTER TABLE activity ADD COLUMN input_tokens BIGINT;
ALTER TABLE activity ADD COLUMN output_tokens BIGINT;
-- In billionths.
ALTER TABLE activity ADD COLUMN cost BIGINT;

-- Sessions are read from these, so that calls outside any session cost a page of them nothing.
CREATE INDEX activity_steps ON activity (sequence, session, member) WHERE session IS NOT NULL;
CREATE INDEX activity_steps_by_member ON activity (member, sequence, session) WHERE session IS NOT NULL;
CREATE INDEX activity_steps_by_session ON activity (session, member, sequence) WHERE session IS NOT NULL;
