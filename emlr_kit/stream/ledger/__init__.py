"""Which row a question or a label is about, and what was forecast for it."""
