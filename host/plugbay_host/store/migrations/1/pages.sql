-- Whether the operator wants a plugin's page in the console's sidebar.
CREATE TABLE page_pins (
    plugin TEXT NOT NULL,
    page TEXT NOT NULL,
    pinned INTEGER NOT NULL,
    PRIMARY KEY (plugin, page)
) WITHOUT ROWID;
