"""The one call path, from a request to its result."""
