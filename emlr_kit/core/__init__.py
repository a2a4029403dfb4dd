"""The fitted model as plain arrays, and all that can be done with it without learning."""
