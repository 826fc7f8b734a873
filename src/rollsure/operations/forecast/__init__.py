"""What a deploy would do: the diff, and its rollouts as played on a cluster in memory."""
