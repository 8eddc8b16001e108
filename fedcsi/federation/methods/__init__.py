"""The adaptation methods, one family to a file."""
