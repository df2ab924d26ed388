"""The hosts as the gateway sees them, from launch to death."""
