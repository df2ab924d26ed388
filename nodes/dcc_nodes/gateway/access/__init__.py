"""Who may do what: tokens, their grants, and the operator's policy."""
