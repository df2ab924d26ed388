BEGIN;
CREATE TABLE calls (
    id TEXT PRIMARY KEY, key TEXT UNIQUE, is_job INTEGER NOT NULL, completed_at REAL,
    result_bytes INTEGER NOT NULL, record BLOB NOT NULL, result BLOB
);
CREATE INDEX calls_by_age ON calls (completed_at, result_bytes);
CREATE TABLE instances (id TEXT PRIMARY KEY, left_at REAL, record BLOB NOT NULL);
CREATE TABLE audit (
    at REAL, call_id TEXT, request_id TEXT, via TEXT, principal TEXT, agent_id TEXT, session_id TEXT,
    dcc_type TEXT, instance_id TEXT, skill TEXT, tool TEXT, arguments TEXT,
    status TEXT, error_kind TEXT, message TEXT, started TEXT, duration_ms REAL
);
CREATE TABLE feedback (at REAL NOT NULL, entry TEXT NOT NULL);
CREATE TABLE workflow_runs (id TEXT PRIMARY KEY, completed_at REAL, record BLOB NOT NULL);
CREATE INDEX workflow_runs_by_age ON workflow_runs (completed_at);
CREATE TABLE workflow_entries (scope TEXT, name TEXT, expires_at REAL, entry BLOB NOT NULL, PRIMARY KEY (scope, name));
CREATE TRIGGER forget_run AFTER DELETE ON workflow_runs BEGIN DELETE FROM workflow_entries WHERE scope = old.id; END;
PRAGMA user_version = 1;
COMMIT;
