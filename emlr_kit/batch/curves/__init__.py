"""Which columns a fit gets curves in, and where they bend."""
