"""Rounds, exchanges, aggregation and the UE's store, free of any transport."""
