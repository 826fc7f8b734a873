"""Going back: after a failed deploy, and by command."""
