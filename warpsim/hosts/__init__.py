"""What lets unchanged programs reach the runtime."""
