"""The state file's tables, and the way from each format to the next."""

from __future__ import annotations

import sqlite3

from dcc_nodes.gateway.audit import blocks

# A new file takes every step too, so there is one description of each table.
_STEPS = (
    """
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
""",
    """
ALTER TABLE audit RENAME TO earlier_audit;
CREATE TABLE audit (
    id INTEGER PRIMARY KEY, at REAL, call_id TEXT, request_id TEXT, via TEXT, principal TEXT, agent_id TEXT,
    session_id TEXT, dcc_type TEXT, instance_id TEXT, skill TEXT, tool TEXT, arguments TEXT,
    status TEXT, error_kind TEXT, message TEXT, started TEXT, duration_ms REAL,
    input_tokens INTEGER, output_tokens INTEGER, edit INTEGER, trace_id TEXT, parent_span_id TEXT,
    created_at REAL, queued_at REAL, sent_at REAL, host_secs REAL, answers TEXT, undone INTEGER
);
INSERT INTO audit SELECT NULL, *, length(arguments) / 4, 0, 0, NULL, NULL, at - duration_ms / 1000,
    NULL, NULL, NULL, NULL, NULL FROM earlier_audit ORDER BY rowid;
DROP TABLE earlier_audit;
CREATE INDEX audit_by_call ON audit (call_id);
CREATE INDEX audit_by_request ON audit (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX audit_by_trace ON audit (trace_id) WHERE trace_id IS NOT NULL;
CREATE TABLE audit_blocks (
    number INTEGER PRIMARY KEY, first_at REAL, last_at REAL, stored_bytes INTEGER NOT NULL, columns BLOB NOT NULL
);
CREATE TABLE audit_results (id INTEGER PRIMARY KEY, row INTEGER UNIQUE NOT NULL, result TEXT NOT NULL);
CREATE TABLE audit_pictures (id INTEGER PRIMARY KEY, row INTEGER NOT NULL, mime_type TEXT, data BLOB NOT NULL);
CREATE INDEX jobs_by_age ON calls (completed_at) WHERE is_job;
""",
)
VERSION = len(_STEPS)


def upgrade(connection: sqlite3.Connection, version: int) -> None:
    """In one transaction: a failure or a kill leaves the earlier format whole."""
    with connection:
        connection.executescript(f"BEGIN IMMEDIATE; {''.join(_STEPS[version:])} PRAGMA user_version = {VERSION};")
        while block := blocks.next_to_seal(connection):
            connection.execute(blocks.SEAL, block)
