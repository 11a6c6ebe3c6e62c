"""The subcommands of `tune`."""
