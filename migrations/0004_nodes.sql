-- The gateway that sent the call, if several share the log.
ALTER TABLE activity ADD COLUMN node BIGINT;
