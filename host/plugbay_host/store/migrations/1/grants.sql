CREATE TABLE grants (
    plugin_id TEXT PRIMARY KEY,
    grants TEXT NOT NULL  -- JSON
) WITHOUT ROWID;
