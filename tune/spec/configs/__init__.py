"""The configuration class and registry entry of each built-in algorithm, one module per family."""
