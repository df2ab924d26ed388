"""A relay and an agent that carry remote clients to a workstation which accepts no connections."""
