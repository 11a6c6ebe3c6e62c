"""Loading, evaluating and recording saved policies."""
