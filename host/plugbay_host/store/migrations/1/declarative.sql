CREATE TABLE persona_choices (
    chat TEXT PRIMARY KEY,
    plugin TEXT NOT NULL,
    name TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE subscriptions (
    plugin TEXT NOT NULL,
    name TEXT NOT NULL,
    chat TEXT NOT NULL,
    PRIMARY KEY (plugin, name, chat)
) WITHOUT ROWID;

CREATE TABLE source_deliveries (
    plugin TEXT NOT NULL,
    name TEXT NOT NULL,
    item TEXT NOT NULL,
    chat TEXT NOT NULL,
    last_offered REAL NOT NULL,
    PRIMARY KEY (plugin, name, item, chat)
) WITHOUT ROWID;

CREATE TABLE workflow_runs (
    id TEXT NOT NULL UNIQUE,
    plugin TEXT NOT NULL,
    name TEXT NOT NULL,
    run TEXT NOT NULL
);
CREATE INDEX workflow_runs_by_name ON workflow_runs (plugin, name);
