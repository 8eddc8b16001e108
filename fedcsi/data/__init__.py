"""Generators, CSI files, shards and streams."""
