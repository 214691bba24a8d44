"""What lets Python programs reach the runtime unchanged: Triton, PyTorch and pytest."""
