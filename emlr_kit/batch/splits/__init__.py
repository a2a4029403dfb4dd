"""Growing a tree: the search for each node's split."""
