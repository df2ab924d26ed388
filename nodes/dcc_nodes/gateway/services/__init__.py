"""What the gateway serves by itself, so that it works while a host does not."""
