"""`rollsure plan` and `rollsure rehearse`: what a deploy would do, with nothing written."""
