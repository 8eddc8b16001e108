"""CSI to bits and bits to CSI."""
