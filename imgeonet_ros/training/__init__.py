"""Training data, losses, loops and evaluation."""
