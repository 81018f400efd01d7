-- The columns are those that plugins read as ModelUsage.
CREATE TABLE model_usage (
    id INTEGER PRIMARY KEY,
    timestamp REAL NOT NULL,
    model_name TEXT NOT NULL,  -- the provider's name for it
    model_assign_name TEXT NOT NULL,  -- the operator's
    model_api_provider_name TEXT NOT NULL,
    session_id TEXT NOT NULL,
    task_name TEXT NOT NULL,
    request_type TEXT NOT NULL,  -- 'plugin.<id>', or a part of the host
    time_cost REAL NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    total_tokens INTEGER NOT NULL,
    prompt_cache_hit_tokens INTEGER NOT NULL,
    prompt_cache_miss_tokens INTEGER NOT NULL,
    cost REAL NOT NULL
);
CREATE INDEX model_usage_by_time ON model_usage (timestamp);

CREATE TABLE tool_calls (
    id INTEGER PRIMARY KEY,
    timestamp REAL NOT NULL,
    tool_name TEXT NOT NULL,
    session_id TEXT NOT NULL,
    success INTEGER NOT NULL
);
CREATE INDEX tool_calls_by_time ON tool_calls (timestamp);

-- One row for each stretch of time in which the host ran.
CREATE TABLE online_time (
    started REAL PRIMARY KEY,
    ended REAL NOT NULL
) WITHOUT ROWID;
