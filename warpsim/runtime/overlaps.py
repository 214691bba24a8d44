"""Finds the ranges of the host's memory that must share one buffer on the device."""

from collections.abc import Sequence


def overlapping(bounds: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Groups the indices of the (start, end) pairs that overlap, directly or through others.

    Groups and their members keep the given order, so that no place in DRAM depends on an address of the host's.
    """
    groups, reach = list[list[int]](), 0
    for index, (start, end) in sorted(enumerate(bounds), key=lambda item: item[1]):
        if start >= reach:
            groups.append([])
        groups[-1].append(index)
        reach = max(reach, end)
    return sorted(map(sorted, groups))
