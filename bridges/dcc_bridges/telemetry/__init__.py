"""What the daemon tells the outside: metrics, traces, errors and events."""
