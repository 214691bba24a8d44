"""What the blocks of a cluster share. A kernel without clusters has clusters of one block."""

from typing import NamedTuple

import numpy as np

from warpsim.execute.state import AGENTS, CLOCK, MAX_WARPS, SharedMemory
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import REGISTER_STEP
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, inline, record
from warpsim.jit.references import by_reference
from warpsim.program.boxes import TENSOR
from warpsim.program.invocation import Invocation
from warpsim.program.scalars import MAX_CLUSTER, MAX_MBARRIERS, MAX_SCALARS

CLOCKS = (np.int64, (MAX_CLUSTER, CLOCK))  # what is known of each block's agents
FIRST_REMOTE_AGENT = AGENTS - MAX_CLUSTER
"""The stores that come from each other block of the cluster take the places of the last mbarriers."""

MBARRIER = record(
    address=np.int64,
    arrivals=np.int64,  # that end a phase
    pending=np.int64,
    bytes=np.int64,  # still expected; less than 0 if they came before they were announced
    parity=np.int64,  # of the open phase
    epoch=np.int64,  # likewise
    gathered=CLOCKS,  # from all arrivals so far
    released=CLOCKS,  # when the last phase ended
)
MEMBER = record(
    mbarrier_count=np.int64,
    known=CLOCKS,  # by any of its warps, of the other blocks
    fenced=(np.int64, MAX_WARPS),  # the last epoch of each warp whose stores TMA and wgmma can see
    cluster_arrivals=(np.int64, MAX_WARPS),
    cluster_clocks=(np.int64, (2, MAX_CLUSTER, CLOCK)),  # for even and odd meetings, as a warp may be one ahead
    launch_registers=np.int64,
    registers=(np.int64, MAX_WARPS),  # a thread
    tensor=TENSOR,  # of the copy at hand
)


@by_reference
class Cluster(NamedTuple):
    """Each array but the program's scalars has the rank as its first axis."""

    blocks: np.ndarray
    members: np.ndarray
    mbarriers: np.ndarray
    shared: SharedMemory
    scalars: np.ndarray


def make_cluster(
    blocks: np.ndarray, shared: SharedMemory, scalars: np.ndarray, invocation: Invocation, gpu: Gpu
) -> Cluster:
    members = np.zeros(len(blocks), MEMBER)
    members["launch_registers"] = (
        gpu.sm.registers // (invocation.launch.warps * WARP_SIZE) // REGISTER_STEP * REGISTER_STEP
    )
    mbarriers = np.zeros((len(blocks), MAX_MBARRIERS), MBARRIER)
    return Cluster(blocks, members, mbarriers, shared, scalars)


@inline
def start_member(cluster: Cluster, block: Record) -> None:
    member = cluster.members[block.rank]
    for index in range(member.mbarrier_count):
        block.first_epoch = max(block.first_epoch, cluster.mbarriers[block.rank, index].epoch)
    for rank in range(len(cluster.members)):
        block.first_epoch = max(block.first_epoch, cluster.members[rank].known[block.rank, FIRST_REMOTE_AGENT + rank])
    member.mbarrier_count = 0
    for number in range(block.warp_count):
        member.cluster_arrivals[number], member.registers[number] = 0, member.launch_registers


@inline
def evaluate(scalars: np.ndarray, warp: Record, registers: np.ndarray, lane: int, out: np.ndarray) -> np.ndarray:
    for place in range(MAX_SCALARS):
        scalar = scalars[place]
        out[place] = scalar.offset + warp.uniforms[scalar.uniform]
        if scalar.lanes >= 0:
            out[place] += registers[scalar.lanes, lane]
    return out
