"""Reading a log: its cause, title, excerpt and fingerprint."""
