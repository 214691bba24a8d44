"""The units in which a GPU lays out and moves memory."""

VECTOR_BYTES = 16
"""The widest access of one lane."""
BANKS, BANK_BYTES = 32, 4
"""Of shared memory."""
LINE_BYTES = BANKS * BANK_BYTES
"""One pass through the banks, and a line of either cache."""
SECTOR_BYTES = 32
CONSTANT_LINE_BYTES = 64
