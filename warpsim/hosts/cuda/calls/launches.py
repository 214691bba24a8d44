"""Launches, and the errors with which CUDA turns one down."""

import ctypes
import math
import operator

from warpsim.hardware.occupancy import MAX_GRID, MAX_THREADS, Grid, as_grid
from warpsim.hosts.cuda.abi import CUlaunchConfig, cudaLaunchAttribute, cudaLaunchConfig_t, dim3
from warpsim.hosts.cuda.modules import NO_CLUSTER, Function
from warpsim.hosts.cuda.operations import KernelLaunch, Shape
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import Pointer, Size, Unsigned, serves
from warpsim.hosts.cuda.status import Status, UnsupportedError, require
from warpsim.hosts.cuda.streams import Stream
from warpsim.program.scalars import MAX_CLUSTER
from warpsim.ptx.entry import MAX_BLOCK, in_blocks
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.ptx.lowering.special import GRID_WORKSPACE

_COOPERATIVE, _CLUSTER = 2, 4
_WITH_EVENTS = (7, 12)
"""Launch attributes that record an event. Those not named here are hints, or allow an overlap that never happens."""
_END, _BUFFER, _BUFFER_SIZE = 0, 1, 2


def packed_parameters(thread: Thread, function: Function, pointers: int, extra: int) -> bytes:
    """From a pointer to each, or from the one buffer that `extra` names."""
    layout, host = function.parameters, thread.host
    packed = bytearray(sum(layout[-1]) if layout else 0)
    require(not (pointers and extra) and (pointers or extra or not layout))
    if extra:
        options = {}
        while (key := host.value(extra, ctypes.c_uint64)) != _END:
            options[key], extra = host.value(extra + 8, ctypes.c_uint64), extra + 16
        require(options.keys() == {_BUFFER, _BUFFER_SIZE})
        size = min(len(packed), host.value(options[_BUFFER_SIZE], ctypes.c_uint64))
        packed[:size] = host.read(options[_BUFFER], size)
    else:
        for (offset, size), pointer in zip(layout, host.values(pointers, ctypes.c_uint64, len(layout)), strict=True):
            packed[offset : offset + size] = host.read(pointer, size)
    return bytes(packed)


def checked_cluster(function: Function, shape: Shape) -> Grid:
    required, gpu = function.required_cluster, function.gpu
    cluster = shape.cluster or required or NO_CLUSTER
    size, grid = math.prod(cluster), in_blocks(shape.grid, function.entry)
    if size > MAX_CLUSTER and function.settings.get("nonPortableClusterSizeAllowed"):
        raise UnsupportedError(
            f"{function.title} has clusters of {size} blocks, and warpsim's have up to {MAX_CLUSTER}"
        )
    most = (function.required("maxclusterrank") or [MAX_CLUSTER])[0] if gpu.cluster else 1
    require(1 <= size <= min(most, MAX_CLUSTER) and required in (None, cluster), Status.INVALID_CLUSTER_SIZE)
    require(not any(map(operator.mod, grid, cluster)), Status.INVALID_CLUSTER_SIZE)
    return cluster


def checked_launch(thread: Thread, function: Function, shape: Shape, parameters: bytes) -> KernelLaunch:
    def check(holds: bool, needs: str, status: Status = Status.INVALID_VALUE) -> None:
        asked = f"<<<{shape.grid}, {shape.block}, {shape.shared_bytes}>>>"
        require(holds, status, f"{function.title}{asked} did not run, since it needs {needs}")

    def is_within(sides: Grid, limits: Grid) -> bool:
        return all(1 <= side <= limit for side, limit in zip(sides, limits, strict=True))

    threads, block = math.prod(shape.block), function.required("reqntid")
    if_misshapen = Status.INVALID_CONFIGURATION if thread.runtime == 12 else Status.INVALID_VALUE
    check(is_within(shape.grid, MAX_GRID), f"a grid from (1, 1, 1) to {MAX_GRID}", if_misshapen)
    check(1 <= threads <= MAX_THREADS, f"1 to {MAX_THREADS} threads in a block", if_misshapen)
    check(is_within(shape.block, MAX_BLOCK), f"a block within {MAX_BLOCK}", if_misshapen)
    check(block in (None, shape.block), f"a block of {block}")
    check(threads <= function.declared_threads, f"at most the {function.declared_threads} threads of its launch bounds")
    kernel = function.compiled(geometry := Geometry(shape.block, checked_cluster(function, shape)))
    most_bytes, most_threads = function.most_dynamic_bytes, function.most_threads
    check(shape.shared_bytes <= most_bytes, f"at most {most_bytes} shared bytes, or cudaFuncSetAttribute to allow more")
    check(threads <= most_threads, f"at most {most_threads} threads, by its registers", Status.LAUNCH_OUT_OF_RESOURCES)
    if shape.cooperative:
        room = function.blocks_per_sm(threads, shape.shared_bytes) * function.gpu.sm.count
        check(math.prod(shape.grid) <= room, f"at most {room} blocks", Status.COOPERATIVE_LAUNCH_TOO_LARGE)
    elif any(name.startswith(GRID_WORKSPACE) for name in kernel.program.variables):
        thread.process.profiler.note(
            f"{function.title} can wait for its whole grid, at which a GPU aborts unless the launch is cooperative."
        )
    if not function.owner.module.syntax.files and thread.runtime:
        thread.process.profiler.note("To see lines of source in place of lines of PTX, build with nvcc -lineinfo.")
    return KernelLaunch(function, shape, geometry, parameters)


def with_attribute(thread: Thread, shape: Shape, attribute: int, value: int) -> Shape:
    """`value` is the address of the attribute's value."""
    if attribute in _WITH_EVENTS:
        raise UnsupportedError("a launch records an event as it starts, which warpsim's can't: use cudaEventRecord")
    if attribute == _COOPERATIVE:
        return shape._replace(cooperative=bool(thread.host.value(value, ctypes.c_int32)))
    if attribute == _CLUSTER:
        sides = thread.host.value(value, dim3).sides
        return shape._replace(cluster=sides if any(sides) else None)
    return shape


def shape_of(thread: Thread, config: cudaLaunchConfig_t | CUlaunchConfig) -> Shape:
    if isinstance(config, CUlaunchConfig):
        grid, block = (as_grid([getattr(config, f"{of}Dim{axis}") for axis in "XYZ"]) for of in ("grid", "block"))
        shape = Shape(grid, block, config.sharedMemBytes)
    else:
        shape = Shape(config.gridDim.sides, config.blockDim.sides, config.dynamicSmemBytes)
    for number, attribute in enumerate(thread.host.values(config.attrs, cudaLaunchAttribute, config.numAttrs)):
        value = config.attrs + number * ctypes.sizeof(attribute) + cudaLaunchAttribute.val.offset
        shape = with_attribute(thread, shape, attribute.id, value)
    return shape


def _launch(thread: Thread, function: Function, shape: Shape, stream: Stream, pointers: int, extra: int = 0) -> None:
    parameters = packed_parameters(thread, function, pointers, extra)
    thread.submit(stream, checked_launch(thread, function, shape, parameters))


@serves("cudaLaunchKernel __cudaLaunchKernel", cooperative=False)
@serves("cudaLaunchCooperativeKernel", cooperative=True)
def launch(
    thread: Thread,
    function: Function,
    grid: dim3,
    block: dim3,
    pointers: Pointer,
    shared_bytes: Size,
    stream: Stream,
    cooperative: bool,
) -> None:
    _launch(thread, function, Shape(grid.sides, block.sides, shared_bytes, None, cooperative), stream, pointers)


@serves("cuLaunchKernel", cooperative=False)
@serves("cuLaunchCooperativeKernel", extra=0, cooperative=True)
def driver_launch(
    thread: Thread,
    function: Function,
    grid_x: Unsigned,
    grid_y: Unsigned,
    grid_z: Unsigned,
    block_x: Unsigned,
    block_y: Unsigned,
    block_z: Unsigned,
    shared_bytes: Unsigned,
    stream: Stream,
    pointers: Pointer,
    extra: Pointer,
    cooperative: bool,
) -> None:
    shape = Shape((grid_x, grid_y, grid_z), (block_x, block_y, block_z), shared_bytes, None, cooperative)
    _launch(thread, function, shape, stream, pointers, extra)


@serves("cudaLaunchKernelExC")
def launch_configured(thread: Thread, config: cudaLaunchConfig_t, function: Function, pointers: Pointer) -> None:
    _launch(thread, function, shape_of(thread, config), thread.find(Stream, config.stream), pointers)


@serves("cuLaunchKernelEx")
def driver_launch_configured(
    thread: Thread, config: CUlaunchConfig, function: Function, pointers: Pointer, extra: Pointer
) -> None:
    _launch(thread, function, shape_of(thread, config), thread.find(Stream, config.hStream), pointers, extra)
