"""Where the command starts. It imports next to nothing, so that Ctrl-C is quiet from the first moment."""

import gc
import sys

from warpsim.errors import INTERRUPTED

OBJECTS_PER_COLLECTION = 200_000
"""Imports make that many, and none is garbage. By default Python would search them hundreds of times."""


def main() -> None:
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    try:
        from warpsim import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # which spares the search at exit


if __name__ == "__main__":
    main()
