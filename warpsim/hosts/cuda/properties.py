"""What a GPU says of itself, as cudaDeviceProp's fields and as numbered attributes."""

import hashlib
from typing import Any, NamedTuple

from warpsim.hardware.model import SCHEDULERS, Gpu
from warpsim.hardware.occupancy import MAX_GRID, MAX_THREADS, REGISTER_UNIT
from warpsim.isa.atoms import WARP_SIZE
from warpsim.layout.gemm import round_up
from warpsim.ptx.entry import MAX_BLOCK
from warpsim.ptx.kernel import MAX_STATIC_SHARED_BYTES
from warpsim.ptx.lowering.symbols import MAX_CONSTANT_BYTES

PITCH_ALIGNMENT = 512
ATTRIBUTES = range(1, 148)
"""Those that no property has are 0: they announce features that warpsim lacks."""
_K = 1024


class Property(NamedTuple):
    attribute: int | tuple[int, ...]
    value: int | tuple[int, ...]


# As the programming guide gives them for every GPU since Pascal, and as an H100 reports them.
_COMMON = {
    "maxThreadsPerBlock": Property(1, MAX_THREADS),
    "maxThreadsDim": Property((2, 3, 4), MAX_BLOCK),
    "maxGridSize": Property((5, 6, 7), MAX_GRID),
    "sharedMemPerBlock": Property(8, MAX_STATIC_SHARED_BYTES),
    "totalConstMem": Property(9, MAX_CONSTANT_BYTES),
    "warpSize": Property(10, WARP_SIZE),
    "memPitch": Property(11, 2**31 - 1),
    "textureAlignment": Property(14, PITCH_ALIGNMENT),
    "surfaceAlignment": Property(30, PITCH_ALIGNMENT),
    "texturePitchAlignment": Property(51, 32),
    "maxTexture1D": Property(21, 128 * _K),
    "maxTexture1DMipmap": Property(77, 32 * _K),
    "maxTexture1DLinear": Property(69, 1 << 28),
    "maxTexture1DLayered": Property((42, 43), (32 * _K, 2 * _K)),
    "maxTexture2D": Property((22, 23), (128 * _K, 64 * _K)),
    "maxTexture2DMipmap": Property((73, 74), (32 * _K, 32 * _K)),
    "maxTexture2DLinear": Property((70, 71, 72), (128 * _K, 65_000, 2_097_120)),
    "maxTexture2DGather": Property((45, 46), (32 * _K, 32 * _K)),
    "maxTexture2DLayered": Property((27, 28, 29), (32 * _K, 32 * _K, 2 * _K)),
    "maxTexture3D": Property((24, 25, 26), (16 * _K, 16 * _K, 16 * _K)),
    "maxTexture3DAlt": Property((47, 48, 49), (8 * _K, 8 * _K, 32 * _K)),
    "maxTextureCubemap": Property(52, 32 * _K),
    "maxTextureCubemapLayered": Property((53, 54), (32 * _K, 2046)),
    "maxSurface1D": Property(55, 32 * _K),
    "maxSurface1DLayered": Property((61, 62), (32 * _K, 2 * _K)),
    "maxSurface2D": Property((56, 57), (128 * _K, 64 * _K)),
    "maxSurface2DLayered": Property((63, 64, 65), (32 * _K, 32 * _K, 2 * _K)),
    "maxSurface3D": Property((58, 59, 60), (16 * _K, 16 * _K, 16 * _K)),
    "maxSurfaceCubemap": Property(66, 32 * _K),
    "maxSurfaceCubemapLayered": Property((67, 68), (32 * _K, 2046)),
}
_FEATURES = {
    "deviceOverlap": 15,
    "canMapHostMemory": 19,
    "concurrentKernels": 31,
    "unifiedAddressing": 41,
    "streamPrioritiesSupported": 78,
    "globalL1CacheSupported": 79,
    "localL1CacheSupported": 80,
    "managedMemory": 83,
    "concurrentManagedAccess": 89,
    "computePreemptionSupported": 90,
    "canUseHostPointerForRegisteredMem": 91,
    "cooperativeLaunch": 95,
    "hostRegisterSupported": 99,
    "hostRegisterReadOnlySupported": 113,
    "memoryPoolsSupported": 115,
}
"""The features that warpsim has on every GPU, with their attributes' numbers."""


def properties_of(gpu: Gpu) -> dict[str, Property]:
    sm = gpu.sm
    dram = gpu.dram
    persisting = round(gpu.l2.bytes * gpu.l2.persisting_share)
    own = {
        "regsPerBlock": Property(12, sm.registers),
        "clockRate": Property(13, round(1000 * gpu.clock.boost_mhz)),
        "multiProcessorCount": Property(16, sm.count),
        "memoryClockRate": Property(36, 1000 * round(1000 * dram.peak_gb_per_s / (2 * dram.bus_bits / 8))),
        "memoryBusWidth": Property(37, dram.bus_bits),
        "l2CacheSize": Property(38, gpu.l2.bytes),
        "maxThreadsPerMultiProcessor": Property(39, sm.max_warps * WARP_SIZE),
        "asyncEngineCount": Property(40, 3),
        "major": Property(75, gpu.compute_capability // 10),
        "minor": Property(76, gpu.compute_capability % 10),
        "sharedMemPerMultiprocessor": Property(81, sm.shared_bytes),
        "regsPerMultiprocessor": Property(82, sm.registers),
        "singleToDoublePrecisionPerfRatio": Property(
            87, gpu.pipes.fp64.interval_cycles // gpu.pipes.fma.interval_cycles
        ),
        "sharedMemPerBlockOptin": Property(97, sm.shared_bytes_per_block),
        "maxBlocksPerMultiProcessor": Property(106, sm.max_blocks),
        "persistingL2CacheMaxSize": Property(108, persisting),
        "accessPolicyMaxWindowSize": Property(109, 1 << 27 if persisting else 0),
        "reservedSharedMemPerBlock": Property(111, sm.shared_bytes_reserved),
        "clusterLaunch": Property(120, gpu.cluster is not None),
        "tensorMapAccessSupported": Property(127, gpu.tma is not None),
    }
    return _COMMON | {name: Property(number, 1) for name, number in _FEATURES.items()} | own


def attributes_of(gpu: Gpu) -> dict[int, int]:
    found = dict.fromkeys(ATTRIBUTES, 0)
    for numbers, values in properties_of(gpu).values():
        found.update(zip(_several(numbers), _several(values), strict=True))
    return found


def most_threads(gpu: Gpu, registers: int) -> int:
    """The most threads that a block can have, if each takes `registers`."""
    warps = gpu.sm.registers // SCHEDULERS // round_up(WARP_SIZE * registers, REGISTER_UNIT) * SCHEDULERS
    return min(MAX_THREADS, warps * WARP_SIZE)


def uuid_of(gpu: Gpu) -> bytes:
    """It has no zero byte, at which ctypes would end it."""
    return hashlib.sha256(gpu.name.encode()).hexdigest()[:16].encode()


def _several(value: Any) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,)
