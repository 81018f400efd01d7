-- The hook handlers with the abort policy that each plugin last served, as JSON.
CREATE TABLE guards (
    plugin_id TEXT PRIMARY KEY,
    handlers TEXT NOT NULL
) WITHOUT ROWID;
