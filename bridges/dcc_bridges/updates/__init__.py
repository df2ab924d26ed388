"""Updates of dcc-mcp-bus itself: the operator's manifest, staging a wheel, and starting from it."""
