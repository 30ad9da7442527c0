"""Runs a command for each item of a list, in one process."""
