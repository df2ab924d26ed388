"""Every bound on what the gateway accepts and keeps. docs/limits.md explains them."""

MAX_REQUEST_BYTES = 256 << 20
MAX_NESTING = 64
MAX_BATCH_CALLS = 25
MAX_SEARCH_HITS = 100
MAX_ID_CHARS = 200

MAX_WAITING_CALLS = 256  # For each host, like the next four.
MAX_WAITING_BYTES = 1 << 30
MAX_HELD_READS = 8
MAX_HELD_QUICK_READS = 32  # Of a tool that has just run within QUICK_READ_SECS.
MAX_HELD_WORKERS = 8
QUICK_READ_SECS = 0.0005

CALL_TIMEOUT_SECS = 300.0
JOB_TIMEOUT_SECS = 24 * 3600.0
MAX_TIMEOUT_SECS = 7 * 24 * 3600

SILENT_AFTER_SECS = 2.5  # Hosts send a heartbeat each second.
REJOIN_SECS = 3.0  # How long a call waits for a host whose link is down.
FORGET_REMOTE_SECS = 60.0  # When an unreachable host counts as gone, if its process cannot be seen.
REQUEUE_SECS = 600.0  # How long a job waits for a successor to its dead host.

KEEP_OUTCOMES_SECS = 24 * 3600
MAX_OUTCOMES = 200_000
MAX_OUTCOME_BYTES = 512 << 20
MAX_MEMORY_ONLY_BYTES = 128 << 20  # Of outcomes that may hold a secret, and as much again for workflows.
KEEP_AUDIT_SECS = 30 * 24 * 3600
MAX_AUDIT_ROWS = 1_000_000
MAX_AUDIT_BYTES = 1 << 30
MAX_WHOLE_RESULT_BYTES = 4096  # Of a larger result, the audit keeps an excerpt.
MAX_KEPT_RESULTS = 20_000
MAX_RESULTS_KEPT_PER_SEC = 100  # Far above any agent. A script's flood is audited without its results.
MAX_KEPT_PICTURES_OF_CALL = 8
MAX_KEPT_PICTURE_BYTES = 4 << 20
MAX_KEPT_PICTURES_BYTES = 128 << 20
MAX_KEPT_ANSWERS = 20  # Of one call.
MAX_STORED_ARGUMENT_CHARS = 2000
MAX_FEEDBACK_ENTRIES = 5000
MAX_DEPARTED = 1000  # Hosts whose fate can still be told.

MAX_RESTARTS = 20  # Of one launch, in all.
MAX_COOLDOWN_SECS = 3600
MAX_LAUNCH_LOG_BYTES = 16 << 20
MAX_ENDED_LAUNCHES = 50
