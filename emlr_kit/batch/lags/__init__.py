"""Finding the dead times and first-order lags by which a target follows its inputs."""
