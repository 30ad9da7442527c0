"""A command line as the work of a step."""
