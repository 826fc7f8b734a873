"""`rollsure plan` and `rollsure rehearse` show what a deploy would do, and write nothing."""
