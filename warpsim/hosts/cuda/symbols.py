"""The names that the stand-in libraries export."""

import re
from pathlib import Path

CLIENT = Path(__file__).parent / "client"
SYMBOLS = re.sub("#.*", "", (CLIENT / "symbols.txt").read_text(encoding="utf-8")).split()
PER_THREAD = ("_ptsz", "_ptds")
"""The suffixes of the twins that a program calls when it is built with --default-stream per-thread."""
ENTRY_POINTS = [name + suffix for name in SYMBOLS if re.match("cu[A-Z]", name) for suffix in ("", PER_THREAD[0])]
"""The driver's functions, in the order of its table of their addresses."""
