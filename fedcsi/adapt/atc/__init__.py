"""Pretraining and adaptation of the adaptive transform codec."""
