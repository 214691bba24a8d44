"""The names of C++ functions as their authors wrote them."""

import re
import subprocess

_NOISE = re.compile(r"(?:\(anonymous namespace\)|\b(?:CUB|THRUST)?_\w*_SM_\d\w*|\b__\d)::")
"""Namespaces that nobody types."""


def plain_name(name: str) -> str:
    """The name without parameters. c++filt comes with the C compiler, and unlike libstdc++ it takes CUTLASS's names."""
    command = ["c++filt", "--no-params", "--no-recurse-limit"]
    try:
        plain = subprocess.run(command, input=name, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return name
    return _NOISE.sub("", plain) or name
