"""`emlr stream`: the loop, its checkpoints, its place in a log, and its feed."""
