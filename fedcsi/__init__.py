"""Federated online adaptation for massive-MIMO CSI feedback."""
