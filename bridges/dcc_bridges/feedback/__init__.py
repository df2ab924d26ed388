"""What becomes of a finding: who owns it, what may go with it, and filing it."""
