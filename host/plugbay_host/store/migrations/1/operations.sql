CREATE TABLE timeline (
    id INTEGER PRIMARY KEY,
    plugin TEXT NOT NULL,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    generation INTEGER,
    version TEXT,
    reason TEXT
);
CREATE INDEX timeline_by_plugin ON timeline (plugin, id);

CREATE TABLE switches (
    plugin TEXT NOT NULL,
    type TEXT NOT NULL,
    key TEXT NOT NULL,
    enabled INTEGER NOT NULL,
    PRIMARY KEY (plugin, type, key)
) WITHOUT ROWID;
