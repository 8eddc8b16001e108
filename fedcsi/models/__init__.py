"""Networks, complex layers and quantisers."""
