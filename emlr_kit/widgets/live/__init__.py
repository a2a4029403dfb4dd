"""The live view: a run in a thread, and its history."""
