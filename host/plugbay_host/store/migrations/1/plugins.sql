CREATE TABLE plugins (
    id TEXT PRIMARY KEY,
    folder TEXT NOT NULL,
    disabled INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    current TEXT,
    previous TEXT,
    rejected TEXT
) WITHOUT ROWID;
