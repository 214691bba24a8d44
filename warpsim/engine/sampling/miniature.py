"""A few SMs with their share of the blocks and of all that SMs share: a stand-in for a whole run, in comparisons."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpsim.documents import Section
from warpsim.engine.trace import Trace
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.layout.gemm import ceil_div, round_up

INSTRUCTION_BUDGET = 1_000_000
LEAST_SMS = 8
"""Fewer could not lend each other their bandwidth, and would seem to be short of it."""
LEAST_WAVES = 2
LONG_BLOCK = 3  # times the median


@dataclass(frozen=True)
class Miniature:
    clusters: tuple[int, ...]
    """Those that run."""
    sms: int
    sms_per_cluster: int
    share: float
    """Of the SMs that the whole run keeps busy."""
    length: float
    """Of the whole run's rounds of blocks, the share that it has."""
    dram_share: float

    @classmethod
    def of(cls, whole: Trace, launch: Launch, size: int, gpu: Gpu) -> "Miniature | None":
        """None where the whole run is short enough. `size` is a cluster's blocks. The longest block takes part."""
        clusters, instructions = launch.blocks // size, whole.stalls["selected"]
        across = min(clusters, gpu.sm.count // size)
        lives = whole.block_rows["end"] - whole.block_rows["start"]
        count = round_up(
            max(ceil_div(LEAST_SMS, size), int(across * INSTRUCTION_BUDGET / instructions)), gpu.l2.partitions
        )
        rounds = kept = ceil_div(clusters, across)
        if count >= across:
            return None
        first = min(int(whole.block_rows["block"][lives.argmax()]) // size % across, across - count)
        if lives.max() <= LONG_BLOCK * np.median(lives):
            affordable = int(rounds * INSTRUCTION_BUDGET / (instructions * count / across))
            first = 0
            kept = min(rounds, max(affordable // launch.blocks_per_sm, LEAST_WAVES) * launch.blocks_per_sm)
        chosen = (np.arange(kept)[:, None] * across + first + np.arange(count)).ravel()
        share = count / across
        return cls(tuple(chosen[chosen < clusters].tolist()), count * size, size, share, kept / rounds, share)

    def matched(self, own: Trace, whole: Trace) -> "Miniature":
        """Few blocks share less of their data, so they get the share of DRAM that they make of its traffic."""
        ours, theirs = (t.samples[-1]["dram_read_bytes"] + t.samples[-1]["dram_write_bytes"] for t in (own, whole))
        return replace(self, dram_share=max(ours / self.length / theirs, self.share / 2)) if theirs else self

    def model(self, gpu: Gpu) -> Gpu:
        ports = self.share * gpu.gpc.count / gpu.l2.partitions
        changes = {
            "sm": gpu.sm.model_copy(update={"count": self.sms}),
            "gpc": _scaled(
                gpu.gpc,
                ports,
                "read_bytes_per_cycle",
                "write_bytes_per_cycle",
                count=gpu.l2.partitions,
                sms_per_tpc=self.sms_per_cluster,
            ),
            "l2": _scaled(
                gpu.l2,
                self.share,
                "gb_per_s",
                bytes=math.ceil(gpu.l2.bytes * self.dram_share * self.length),
                link_gb_per_s=gpu.l2.link_gb_per_s * self.dram_share,
            ),
            "dram": _scaled(
                gpu.dram,
                self.dram_share,
                "peak_gb_per_s",
                "sustained_gb_per_s",
                banks=math.ceil(gpu.dram.banks * min(1, self.dram_share)),
            ),
            "dispatch": _scaled(gpu.dispatch, 1 / self.share, "interval_ns"),
            "cluster": gpu.cluster and gpu.cluster.model_copy(update={"lone_sms": 0}),
            "tma": gpu.tma and _scaled(gpu.tma, self.share, "fill_rows_per_ns"),
        }
        return gpu.model_copy(update=changes)


def _scaled(section: Section, factor: float, *keys: str, **others: Any) -> Section:
    return section.model_copy(update={key: getattr(section, key) * factor for key in keys} | others)
