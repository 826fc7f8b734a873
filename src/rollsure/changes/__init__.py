"""What to write, delete and restore. Pure: every destructive decision is made here."""
