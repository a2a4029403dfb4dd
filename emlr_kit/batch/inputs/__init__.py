"""Which columns a fit keeps, and how the error falls with each."""
