"""A `TypedDict` for each result of `Memory` and of `--json`. No command loads this package."""
