"""What each attempt of a command wrote, in the order in which it came.

A log is a set of *chunks*, each of which knows its place. While a command runs they are appended
to files in `local/`, which survive a kill. The write that records its end moves them to the store.
"""
