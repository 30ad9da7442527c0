"""Children, streams, terminals, signals and locks: every call that only POSIX has."""
