CREATE TABLE due_times (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    schedule TEXT NOT NULL,
    due REAL NOT NULL,
    PRIMARY KEY (owner, name)
) WITHOUT ROWID;

CREATE TABLE key_values (
    owner TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (owner, key)
);
