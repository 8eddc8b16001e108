"""The command line: thin commands whose heavy imports are lazy."""
