"""The back end of `torch.compile`: Inductor, with a pass that hands products to our kernels."""
