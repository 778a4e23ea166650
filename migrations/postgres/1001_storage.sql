-- INTEGER has 32 bits here, and 64 in SQLite.
ALTER TABLE activity ALTER sequence TYPE BIGINT;

-- These are packed already. Compressing them again would only slow every scan.
ALTER TABLE activity_segments
    ALTER status SET STORAGE EXTERNAL,
    ALTER latency SET STORAGE EXTERNAL,
    ALTER kind SET STORAGE EXTERNAL,
    ALTER input_tokens SET STORAGE EXTERNAL,
    ALTER output_tokens SET STORAGE EXTERNAL,
    ALTER cost SET STORAGE EXTERNAL,
    ALTER withheld SET STORAGE EXTERNAL,
    ALTER model SET STORAGE EXTERNAL,
    ALTER hour SET STORAGE EXTERNAL,
    ALTER project SET STORAGE EXTERNAL,
    ALTER server SET STORAGE EXTERNAL,
    ALTER action SET STORAGE EXTERNAL,
    ALTER member SET STORAGE EXTERNAL,
    ALTER revision SET STORAGE EXTERNAL,
    ALTER in_session SET STORAGE EXTERNAL,
    ALTER sequence SET STORAGE EXTERNAL,
    ALTER time_ms SET STORAGE EXTERNAL;
