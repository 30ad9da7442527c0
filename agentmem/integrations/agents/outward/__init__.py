"""Recognises the calls that reach other people and are unsafe to repeat."""
