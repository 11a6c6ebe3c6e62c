"""Running a study or a single configuration on a worker pool."""
