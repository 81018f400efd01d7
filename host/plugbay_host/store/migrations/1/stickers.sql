CREATE TABLE stickers (
    digest TEXT PRIMARY KEY,
    description TEXT NOT NULL,
    size INTEGER NOT NULL,
    added REAL NOT NULL,
    uses INTEGER NOT NULL,
    present INTEGER NOT NULL  -- 0 once deleted, if its description is kept for a later return
) WITHOUT ROWID;
