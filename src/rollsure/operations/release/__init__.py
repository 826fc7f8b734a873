"""What the cluster stores about a release."""
