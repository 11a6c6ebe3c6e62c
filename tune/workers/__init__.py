"""Worker pools. They are independent of studies: a job is any generator of evaluation results."""
