"""Scenarios: what the user asks for, and the operands that go with it."""
