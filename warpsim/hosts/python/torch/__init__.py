"""`device="cuda"` with no GPU. Tensors stay in the host's memory, where PyTorch's own operations run."""
