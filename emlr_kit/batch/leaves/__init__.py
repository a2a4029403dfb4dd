"""The equations, limits and noise of a given tree's nodes."""
