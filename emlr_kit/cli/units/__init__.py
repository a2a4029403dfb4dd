"""Many units in one table, with a model for each in one folder."""
