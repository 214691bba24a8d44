"""An sm120 kernel's template arguments: those that a scenario gives, defaults for the rest, and their rules."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from warpsim.hardware.tensor_cores import has
from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.isa.catalogue import find_atom
from warpsim.isa.formats import F32, NARROW_FLOATS
from warpsim.isa.tcgen05 import LANES
from warpsim.kernels.checks import check_precision_keys
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.blackwell import check_instruction, check_problem, kind_of
from warpsim.kernels.warp_specialized.checks import check_raster, refuse_other_keys
from warpsim.kernels.warp_specialized.config import Config, accumulator_registers
from warpsim.layout.gemm import GemmShape
from warpsim.program.scalars import WARPGROUP

FAMILY = "sm120"
EXAMPLE = "mma.kind::f8f6f4.m16n8k32.f32.e4m3.e4m3.f32"
WARP_ROWS, WARPS_ABREAST = 16, 2
DEPTH = 128
SIDES, SCALED_SIDES = (64, 128, 256), (128, 256)
DEFAULT_TILES = ((128, 128), (128, 64), (64, 64))
MOST_ACCUMULATORS = 128  # registers a thread, beside two steps' fragments


@dataclass(frozen=True)
class Sm120Config(Config):
    """The warps that work on a tile are 4x2, or 2x2 in ping-pong. They take turns at 16 rows and at 8 columns."""

    @property
    def abreast(self) -> int:
        return WARPS_ABREAST

    @property
    def rows(self) -> int:
        return WARP_ROWS * WARPGROUP * self.warpgroups // WARPS_ABREAST

    @property
    def releases(self) -> int:
        return WARPGROUP * self.warpgroups

    @property
    def warp(self) -> GemmShape:
        """The part of a tile that each warp computes."""
        m, n, k = self.threadblock
        return GemmShape(m * WARP_ROWS // self.rows, n // WARPS_ABREAST, k)

    @property
    def warp_corners(self) -> np.ndarray:
        """[warp] -> (row, column)."""
        return np.array([*product((0, CORE_ROWS), range(0, self.rows, WARP_ROWS))])[:, ::-1]

    def places(self, atom: Atom) -> np.ndarray:
        """[thread, accumulator of its first 16 rows] -> (row, column)."""
        fragment = np.concatenate(self.warp_corners[:, None, None] + atom.coordinates("c"))
        columns = range(0, self.threadblock.n, WARPS_ABREAST * CORE_ROWS)
        return np.hstack([fragment + np.array([0, column]) for column in columns])


def is_for_sm120(gemm: Gemm) -> bool:
    """CUTLASS has these kernels only for floats of a byte or less."""
    is_narrow = gemm.a.format in NARROW_FLOATS and gemm.b.format in NARROW_FLOATS
    return is_narrow and has(gemm.gpu, find_atom(EXAMPLE))


def configure(gemm: Gemm) -> tuple[Sm120Config, Atom]:
    """The kernel, or an error that says why there is none. Stages that are not given are 0, for the kernel to fill."""
    given = gemm.scenario.kernel
    check_problem(gemm, FAMILY)
    refuse_other_keys(gemm, FAMILY, Sm120Config, Sm120Config.keys() - {"void_c"})
    message = f"{FAMILY} kernels are cooperative or pingpong"
    gemm.require(given.schedule != "nonpersistent", "kernel.schedule", message)
    message = f"{FAMILY} kernels need a row-major A and a column-major B"
    gemm.require(gemm.a.k_major and gemm.b.k_major, "layouts", message)
    message = f"{FAMILY} kernels add in f32, not {gemm.accumulator}"
    gemm.require(gemm.accumulator == F32, "types.accumulator", message)
    gemm.require(given.cluster in (None, (1, 1)), "kernel.cluster", f"{FAMILY} kernels have no multicast: leave it out")
    atom = _atom(gemm)
    tile = GemmShape(*given.threadblock) if given.threadblock else _default_threadblock(gemm)
    config = Sm120Config(
        op="mma",
        instruction=atom.shape,
        threadblock=tile,
        stages=given.stages or 0,
        alignment=gemm.a.vector,
        raster=given.raster or 1,
        schedule=given.schedule or ("cooperative" if tile.m >= LANES else "pingpong"),
        cluster=(1, 1),
        promote_every=None,
        tf32_rounding=None,
        swap_ab=given.swap_ab,
        void_c=None,
    )
    _check_tile(gemm, config)
    check_instruction(gemm, tile, atom)
    check_raster(gemm, config)
    check_precision_keys(gemm, atom)
    return config, atom


def _atom(gemm: Gemm) -> Atom:
    kind, scale = kind_of(gemm), gemm.scale_format
    scaling = f".block_scale.scale_vec::{kind.depth // gemm.scale_depth}X" if scale else ""
    types = ".".join(str(each) for each in (F32, gemm.a.format, gemm.b.format, F32, scale) if each)
    return find_atom(f"mma.m16n8k{kind.depth}.kind::{kind.name}{scaling}.{types}")


def _default_threadblock(gemm: Gemm) -> GemmShape:
    least_rows = LANES if gemm.scenario.kernel.schedule == "cooperative" else 0
    sides = DEFAULT_TILES[:1] if gemm.scale_format else DEFAULT_TILES
    return min((GemmShape(m, n, DEPTH) for m, n in sides if m >= least_rows), key=gemm.busiest_sm)


def _check_tile(gemm: Gemm, config: Sm120Config) -> None:
    tile = config.threadblock
    sides = SCALED_SIDES if gemm.scale_format else SIDES
    message = f"m and n are {' or '.join(map(str, sides))}, and k is a multiple of {DEPTH}, so not {tile}"
    gemm.require(tile.m in sides and tile.n in sides and tile.k % DEPTH == 0, "kernel.threadblock", message)
    message = f"cooperative consumers need a tile with {LANES} rows or more: use pingpong"
    gemm.require(config.pingpong or tile.m >= LANES, "kernel.threadblock", message)
    needed = accumulator_registers(gemm, tile, config.warpgroups)
    message = f"the accumulators need {needed} registers a thread, and a consumer can spare {MOST_ACCUMULATORS}"
    gemm.require(needed <= MOST_ACCUMULATORS, "kernel.threadblock", message)
