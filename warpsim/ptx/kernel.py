"""One launch of a PTX kernel, read into a warp program."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from warpsim.errors import LaunchError, suggestion
from warpsim.execute.lanes import Execution
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import MAX_GRID, MAX_THREADS, as_grid
from warpsim.hardware.tensor_cores import HOPPER
from warpsim.isa.scalar import is_float
from warpsim.layout.gemm import round_up
from warpsim.program.builder import Builder
from warpsim.program.instructions import Instruction, Program, Register
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Flag, Group, Op
from warpsim.program.scalars import MAX_CLUSTER
from warpsim.ptx.arguments import Arguments
from warpsim.ptx.flow import Block, copied, instructions_of, keep, needed_by, to_blocks, to_instructions
from warpsim.ptx.fusion import fuse
from warpsim.ptx.lowering.emitter import Emitter, Geometry
from warpsim.ptx.lowering.special import rank_in_cluster
from warpsim.ptx.lowering.symbols import Names, Place
from warpsim.ptx.lowering.words import LONG, WORD, RefusalError
from warpsim.ptx.reader import Reader
from warpsim.ptx.syntax import Function, Module, PtxError

MAX_BLOCK = (1024, 1024, 64)
FRAME_ALIGNMENT = 16


@dataclass(frozen=True)
class Kernel:
    function: Function
    gpu: Gpu
    geometry: Geometry
    arguments: Arguments
    blocks: list[Block]
    literals: dict[Register, int]
    """The constants that ptxas knows. The program's others come with the launch."""
    zero: Register
    contents: dict[str, np.ndarray]
    """What the module's variables start out as."""
    outline: Program
    """Without its instructions."""
    notes: list[str]

    @cached_property
    def program(self) -> Program:
        return self.executable(self.blocks)

    def executable(self, blocks: list[Block]) -> Program:
        """A loop that may be polling gives other warps their turn."""
        blocks = copied(blocks)
        for block in blocks:
            if block.loops and any(i.dst and Flag.VOLATILE in i.flags for i in block.code):
                block.code.append(Instruction(Op.YIELD, origin=block.code[-1].origin))
        return replace(self.outline, instructions=to_instructions(blocks))

    def execution(self, program: Program, **options: Any) -> Execution:
        """A run that starts from the arguments as they are now."""
        execution = Execution(program, self.geometry.grid, self.gpu, self.contents, **options)
        self.arguments.copy_in(execution.memory.global_)
        return execution

    @property
    def open_bits(self) -> list[str]:
        """Why the GPU's bits may differ from these."""
        instructions, found = list(instructions_of(self.blocks)), []
        causes = {
            "a mul and an add are fused as ptxas does it, so the bits depend on the compiler": [
                i for i in instructions if i.op == Op.FMA and Flag.MAY_FUSE in i.flags
            ],
            "approximate instructions are rounded correctly here, so the GPU's last bits may differ": [
                i for i in instructions if Flag.APPROXIMATE in i.flags
            ],
            "float atomics add in launch order here, and the GPU's bits depend on its own order": [
                i
                for i in instructions
                if i.op == Op.ATOMIC and i.mode == Reduction.ADD and is_float.py_func(i.type)  # type: ignore[attr-defined]
            ],
        }
        for cause, culprits in causes.items():
            if culprits and culprits[0].origin:
                found.append(
                    f"{cause}: {culprits[0].origin.place}" + f" and {len(culprits) - 1} more" * (len(culprits) > 1)
                )
        return found


def find_entry(module: Module, name: str | None) -> Function:
    """By its name in the PTX, or by the name that C++ mangled."""
    entries = {f.name: f for f in module.functions.values() if f.is_entry and f.body}
    if not entries:
        raise PtxError("the PTX has no kernel: there is no .entry")
    found = [f for f in entries.values() if name is None or f"{len(name)}{name}" in f.name]
    if name in entries or len(found) == 1:
        return entries[name] if name in entries else found[0]
    if name is None or found:
        raise LaunchError(f"entry must name one of the PTX's kernels: {', '.join(f.name for f in found)}")
    raise LaunchError(f"the PTX has no kernel {name}; {suggestion(name, entries)}")


def read_kernel(
    module: Module,
    function: Function,
    gpu: Gpu,
    geometry: Geometry,
    args: Mapping[str, Any],
    folder: Path | None = None,
) -> Kernel:
    """`folder` is the PTX file's."""
    _check_target(module.target, gpu)
    geometry = _checked(geometry, function, gpu)
    e = Emitter(gpu, geometry, Builder(geometry.threads))
    try:
        arguments = Arguments(function, args, e.builder)
    except RefusalError as error:
        raise PtxError(f"the parameters of {function.name}: {error}") from None
    e.parameters, e.parameter_address = arguments.parameters, arguments.address
    e.has_generic_shared = any("cvta.shared" in line for line in module.lines)
    reader, names = Reader(module, e, folder), Names(e.layout, e.names)
    for variable, offset in zip(function.parameters, arguments.offsets, strict=True):
        names.symbols[variable.name] = Place("param", arguments.address + offset)
    reader.read_function(function, names)
    e.emit(Op.EXIT)
    _lay_out_frames(e)
    e.literals[e.dynamic_shared] = e.layout.dynamic_start
    blocks = to_blocks(e.prologue + e.code)
    fuse(e, blocks)
    keep(blocks, needed_by(blocks, has_effect))
    outline, notes = _outline(e, arguments), list(dict.fromkeys(e.notes))
    return Kernel(function, gpu, geometry, arguments, blocks, e.literals, e.zero, e.layout.contents, outline, notes)


def _outline(e: Emitter, arguments: Arguments) -> Program:
    dynamic_bytes = e.geometry.dynamic_shared_bytes
    shared_bytes = e.layout.dynamic_start + dynamic_bytes if dynamic_bytes else e.layout.sizes["shared"]
    return replace(
        e.builder.finish(shared_bytes),
        instructions=[],
        constants=e.literals | e.givens,
        cluster=e.geometry.cluster,
        tensor_maps=arguments.tensor_maps,
    )


def has_effect(i: Instruction) -> bool:
    return not i.dst or i.group in (Group.MEMORY, Group.HOPPER)


def _lay_out_frames(e: Emitter) -> None:
    """Local memory is a buffer with a frame for each thread of a cluster."""
    size, threads = round_up(e.layout.sizes["local"], FRAME_ALIGNMENT), e.geometry.threads
    if not size:
        return
    buffer = e.builder.buffer("the thread's local memory", size * threads * math.prod(e.geometry.cluster))
    with e.in_prologue():
        thread = e.compute(Op.FMA, rank_in_cluster(e), e.literal(threads), e.per_thread(np.arange(threads)))
        e.emit(
            Op.FMA, [e.frame], [thread, e.literal(size), e.given(buffer.address)], LONG, source_type=WORD.element.type
        )
    for i in e.code:
        if isinstance(i, Instruction) and Flag.LOCAL in i.flags:
            i.count = size


def _check_target(target: str, gpu: Gpu) -> None:
    number = "".join(filter(str.isdecimal, target))[:4]
    if not number:
        raise PtxError("the PTX needs a .target, such as sm_80")
    if int(number) > gpu.compute_capability or (target.endswith("a") and int(number) != gpu.compute_capability):
        raise LaunchError(
            f"the PTX is for {target}, and {gpu.name} is sm_{gpu.compute_capability}: compile it for that"
        )


def _checked(geometry: Geometry, function: Function, gpu: Gpu) -> Geometry:
    """With the cluster that the kernel requires, if it does."""
    stated = {name: as_grid(sizes) for name, sizes in function.directives.items()}
    block, grid, cluster = geometry.block, geometry.grid, stated.get("reqnctapercluster", geometry.cluster)
    most = min(MAX_THREADS, math.prod(stated.get("maxntid", MAX_BLOCK)))
    rules = {
        f"a block of {stated.get('reqntid')}": stated.get("reqntid", block) == block,
        f"a block of {most} threads at most": geometry.threads <= most,
        f"a block within {MAX_BLOCK}": all(size <= limit for size, limit in zip(block, MAX_BLOCK, strict=True)),
        f"a grid within {MAX_GRID}": all(size <= limit for size, limit in zip(grid, MAX_GRID, strict=True)),
        f"a cluster of {cluster}": geometry.cluster in (cluster, (1, 1, 1)),
        f"a cluster of 1 to {MAX_CLUSTER} blocks": 1 <= math.prod(cluster) <= MAX_CLUSTER,
        "a GPU that has clusters": math.prod(cluster) == 1 or gpu.compute_capability >= HOPPER,
        f"a grid of whole {cluster} clusters": all(g % max(c, 1) == 0 for g, c in zip(grid, cluster, strict=True)),
    }
    for rule, holds in rules.items():
        if not holds:
            raise LaunchError(
                f"{function.name} needs {rule}, and is launched with a grid of {grid} and a block of {block}"
            )
    return replace(geometry, cluster=cluster)
