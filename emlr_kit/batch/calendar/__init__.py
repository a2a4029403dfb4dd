"""Which calendar terms a fit gets, and their numbers."""
