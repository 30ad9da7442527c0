"""Python functions as steps."""
