"""Where the command starts. It imports next to nothing, so that Ctrl-C is quiet from the first moment."""

import sys

from warpsim.errors import INTERRUPTED


def main() -> None:
    try:
        from warpsim import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
