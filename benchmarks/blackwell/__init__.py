"""Blackwell's instructions against outside evidence, since no such card has been recorded."""
