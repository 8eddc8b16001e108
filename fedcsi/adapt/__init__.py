"""Pretraining and the local steps of adaptation."""
