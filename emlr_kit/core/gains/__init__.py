"""What a model says of the plant at rest: its gains with their intervals, and what-ifs."""
