CREATE TABLE chats (
    id TEXT PRIMARY KEY,
    platform TEXT NOT NULL,
    account_id TEXT,
    scope TEXT,
    group_id TEXT,
    group_name TEXT,
    user_id TEXT,
    user_nickname TEXT,
    user_cardname TEXT,
    created REAL NOT NULL,
    last_active REAL NOT NULL
);

CREATE TABLE routes (
    platform TEXT NOT NULL,
    account_id TEXT NOT NULL,  -- '' for none, as is scope
    scope TEXT NOT NULL,
    plugin_id TEXT NOT NULL,
    PRIMARY KEY (platform, account_id, scope)
) WITHOUT ROWID;

CREATE TABLE persons (
    id TEXT PRIMARY KEY,
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    nickname TEXT NOT NULL,
    first_seen REAL NOT NULL,
    last_seen REAL NOT NULL
);
CREATE INDEX persons_by_name ON persons (name);
CREATE INDEX persons_by_user ON persons (user_id);

CREATE TABLE cardnames (
    person_id TEXT NOT NULL,
    group_id TEXT NOT NULL,
    cardname TEXT NOT NULL,
    PRIMARY KEY (person_id, group_id)
) WITHOUT ROWID;

CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    message_id TEXT NOT NULL,
    chat_id TEXT NOT NULL,
    timestamp REAL NOT NULL,
    from_bot INTEGER NOT NULL,
    is_command INTEGER NOT NULL,
    message TEXT NOT NULL  -- JSON, without media bytes
);
CREATE INDEX messages_by_chat ON messages (chat_id, timestamp);
CREATE INDEX messages_by_time ON messages (timestamp);
CREATE INDEX messages_by_id ON messages (message_id, chat_id);

CREATE TABLE media (
    digest TEXT PRIMARY KEY,
    last_used REAL NOT NULL  -- the time of the newest message that has it
) WITHOUT ROWID;

CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    accepted REAL NOT NULL,
    begun INTEGER NOT NULL,
    message BLOB  -- MessagePack, as the last item of a list; NULL once it is in history or dropped
);
