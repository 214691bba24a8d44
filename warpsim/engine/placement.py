"""Which GPC each block of the first wave goes to. Only the blocks of one GPC can share reads."""

import numpy as np

from warpsim.hardware.model import Gpu

SMS_PER_TPC = 2


def gpcs_of(gpu: Gpu, blocks: int, cluster_size: int) -> np.ndarray:
    """Clusters are dealt round the GPCs that still have room. Plain blocks are shared out alike, but in runs.

    Hopper's lone SMs are served first, unless the clusters are too large for them. They are all in GPC 0.
    """
    count = gpu.gpc.count
    room = np.bincount(-1 - np.arange(gpu.sm.count) // SMS_PER_TPC % count + count, minlength=count)
    lone = min(gpu.hopper.lone_sms if gpu.hopper else 0, room[0])
    room[0] -= lone
    first = [0] * (lone // cluster_size if cluster_size <= SMS_PER_TPC else 0)
    rounds = [gpc for turn in range(room.max()) for gpc in range(count) if turn < room[gpc] // cluster_size]
    dealt = np.resize(np.array(first + rounds, np.int64), blocks // cluster_size)
    if cluster_size == 1:
        dealt[len(first) :] = (np.sort((dealt[len(first) :] - 1) % count) + 1) % count
    return np.repeat(dealt, cluster_size)
