"""The ServerApp, the ClientApp and the engines that run them."""
