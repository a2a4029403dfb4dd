"""From what the user passes to `fit`, to the rows that a tree is grown on."""
