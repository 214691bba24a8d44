"""A PTX kernel, lowered to a flow graph of warp instructions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import VOLTA
from warpsim.isa.formats import Type
from warpsim.layout.gemm import round_up
from warpsim.program.builder import Builder
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, FlowGraph, has_effect, instructions_of, keep, needed_by, to_blocks
from warpsim.program.instructions import Instruction, Register
from warpsim.program.modes import STACK_BYTES, Reduction
from warpsim.program.opcodes import Op
from warpsim.program.program import LOCAL_MEMORY, PARAMETERS, Program, Relocation, Symbol
from warpsim.program.scalars import RANK_SHIFT
from warpsim.program.tensor_map import OF_A_MAP
from warpsim.ptx.call_graph import CallGraph
from warpsim.ptx.fusion import fuse
from warpsim.ptx.lowering.emitter import Emitter, Geometry
from warpsim.ptx.lowering.memory import SHARED_SPACES
from warpsim.ptx.lowering.special import rank_in_cluster
from warpsim.ptx.lowering.symbols import Names, Place, lay_out
from warpsim.ptx.lowering.words import LONG, RefusalError
from warpsim.ptx.mangling import plain_name
from warpsim.ptx.peeks import answer_peeks
from warpsim.ptx.reader import Reader
from warpsim.ptx.simplification import cancel_reciprocals, round_constants
from warpsim.ptx.syntax import Function, Module, PtxError

FRAME_ALIGNMENT = 16
MAX_STATIC_SHARED_BYTES = 48 << 10
EARLY_PARAMETER_BYTES = 4096

_REDUCING = (Op.ATOMIC, Op.CLUSTER_ATOMIC, Op.BULK_REDUCE, Op.TENSOR_REDUCE)
_OPEN_BITS: dict[str, Callable[[Instruction], bool]] = {
    "a mul and an add are fused as ptxas does it, so the bits depend on the compiler": (
        lambda i: i.op == Op.FMA and Flag.MAY_FUSE in i.flags
    ),
    "float atomics add in launch order here, and the GPU's bits depend on its own order": (
        lambda i: i.op in _REDUCING and i.mode == Reduction.ADD and (i.type.format.is_float or i.op == Op.TENSOR_REDUCE)
    ),
}


def _lay_out_frames(e: Emitter) -> int:
    """Local memory has a frame for each thread of a cluster. Returns the bytes of one."""
    variables = round_up(e.storage.sizes["local"], FRAME_ALIGNMENT)
    threads = e.geometry.threads
    e.literals[e.frame_bytes] = size = variables + (STACK_BYTES if e.stack else 0)
    if not size:
        return 0
    with e.in_prologue():
        thread = e.compute(Op.FMA, rank_in_cluster(e), e.literal(threads), e.per_thread(np.arange(threads)))
        e.emit(Op.FMA, [e.frame], [thread, e.literal(size), e.given(Symbol(LOCAL_MEMORY))], LONG, source_type=Type.U32)
        for register, offset in zip(e.stack or (), (variables, size), strict=False):
            e.emit(Op.ADD, [register], [e.frame, e.literal(offset)], LONG)
    for i in e.code:
        if isinstance(i, Instruction) and Flag.LOCAL in i.flags:
            i.count = size
    return size


def _relocations(e: Emitter, names: Names) -> list[Relocation]:
    """Looking a variable up may bring in more of them."""
    found = []
    for holder, offset, size, term in e.storage.references:
        try:
            place = names.find(term.name)
            if not (
                isinstance(place, Place) and place.space in ("global", "const", "code") and type(term.number) is int
            ):
                raise RefusalError(f"{term.name} is no function, and no variable in global or constant memory")
        except RefusalError as error:
            raise PtxError(f"the initial value of {holder}: {error}") from None
        address = Symbol(place.symbol, place.address + term.number)
        found.append(Relocation(holder, offset, size, address, term.byte or 0))
    return found


def _mark_cancel_responses(blocks: list[Block], responses: set[Register]) -> None:
    """Marks the loads of cluster launch control's responses, whose values the tracer needs, unlike other loads'."""
    for i in reversed(list(instructions_of(blocks)) if responses else []):
        if i.op == Op.MOV and responses.issuperset(i.dst):
            responses.update(i.src)
        elif i.op == Op.LOAD and responses.issuperset(i.dst):
            i.index = OF_A_MAP


def _choose_addressing(e: Emitter, functions: list[Function]) -> bool:
    """Tells the emitter which kinds of shared address the code can make. Returns whether it uses tcgen05."""
    bodies = [f.body for f in functions if f.body]
    opcodes = {frozenset(statement.opcode.split(".")) for body in bodies for statement in body.statements()}
    e.has_generic_shared = any("cvta" in words and not words.isdisjoint(SHARED_SPACES) for words in opcodes)
    e.maps_addresses = any("mapa" in words for words in opcodes)
    uses_tcgen05 = any("tcgen05" in words or "cta_group::2" in words for words in opcodes)
    if uses_tcgen05 and math.prod(e.geometry.cluster) > 1:
        with e.in_prologue():
            e.window = e.compute(Op.SHL, rank_in_cluster(e), e.literal(RANK_SHIFT))
            e.maps_addresses = True
    return uses_tcgen05


def _check_sizes(e: Emitter, module: Module, function: Function) -> None:
    """ptxas's limits."""
    static = e.storage.sizes["shared"]
    if static > MAX_STATIC_SHARED_BYTES and not module.target.endswith("a"):
        raise PtxError(
            f"{plain_name(function.name)} has {static} bytes of static shared memory, and the limit for "
            f"{module.target} is {MAX_STATIC_SHARED_BYTES}: make it dynamic"
        )
    if e.parameter_bytes > EARLY_PARAMETER_BYTES and e.gpu.compute_capability < VOLTA:
        raise PtxError(
            f"the parameters of {plain_name(function.name)} take {e.parameter_bytes} bytes, and the limit on "
            f"{e.gpu.name} is {EARLY_PARAMETER_BYTES}"
        )


@dataclass(frozen=True)
class LoweredKernel:
    function: Function
    graph: FlowGraph
    parameter_offsets: list[int]
    parameter_bytes: int
    static_shared_bytes: int
    dynamic_shared_start: int
    notes: list[str]

    @property
    def barriers(self) -> int:
        """As ptxas counts them: all up to the highest that is named."""
        named = (i.index for i in instructions_of(self.graph.blocks) if i.op in (Op.BARRIER, Op.BARRIER_ARRIVE))
        return 1 + max(named, default=-1)

    @property
    def open_bits(self) -> list[str]:
        """Why the GPU's bits may differ from these."""
        found = []
        for cause, applies in _OPEN_BITS.items():
            if origins := [i.origin for i in instructions_of(self.graph.blocks) if i.origin and applies(i)]:
                more = f" and {len(origins) - 1} more" if origins[1:] else ""
                found.append(f"{cause}: {origins[0].place}{more}")
        return found


def lower_variables(module: Module, names: list[str], gpu: Gpu) -> tuple[Program, dict[str, str]]:
    """A program that has these variables and those that they point at, and no code; and its symbol for each name."""
    e = Emitter(gpu, Geometry((1, 1, 1)), Builder(1))
    Reader(module, CallGraph(module), e, None)  # declares the module's variables and functions in e.names
    try:
        places = {name: e.names.find(name) for name in names}
    except RefusalError as error:
        raise PtxError(str(error)) from None
    program = replace(e.builder.finish(), variables=e.storage.contents, relocations=_relocations(e, e.names))
    return program, {name: place.symbol for name, place in places.items() if isinstance(place, Place)}


def lower(module: Module, function: Function, gpu: Gpu, geometry: Geometry, folder: Path | None) -> LoweredKernel:
    """`folder` is the PTX file's."""
    e = Emitter(gpu, geometry, Builder(geometry.threads))
    try:
        offsets, e.parameter_bytes = lay_out(function.parameters)
    except RefusalError as error:
        raise PtxError(f"the parameters of {plain_name(function.name)}: {error}") from None
    graph, e.directives = CallGraph(module), function.directives
    uses_tcgen05 = _choose_addressing(e, [function, *graph.reached_from(function)])
    reader, names = Reader(module, graph, e, folder), Names(e.storage, e.names)
    for variable, offset in zip(function.parameters, offsets, strict=True):
        names.symbols[variable.name] = Place("param", offset, PARAMETERS)
    reader.read_function(function, names)
    e.emit(Op.EXIT)
    frame_bytes, relocations = _lay_out_frames(e), _relocations(e, e.names)
    _check_sizes(e, module, function)
    e.literals[e.dynamic_shared] = e.storage.dynamic_start
    blocks = to_blocks(e.prologue + e.code)
    _mark_cancel_responses(blocks, e.cancel_responses)
    if uses_tcgen05:
        answer_peeks(blocks, e.zero)
    cancel_reciprocals(e, blocks)
    keep(blocks, needed_by(blocks, has_effect))
    fuse(e, blocks, round_constants(blocks, e.literals))
    keep(blocks, needed_by(blocks, has_effect))
    outline = replace(
        e.builder.finish(),
        instructions=[],
        constants=e.literals,
        givens=e.givens,
        variables=e.storage.contents,
        relocations=relocations,
        local_bytes=frame_bytes,
        cluster=geometry.cluster,
    )
    shared = e.storage.sizes["shared"], e.storage.dynamic_start
    notes = list(dict.fromkeys(e.notes))
    return LoweredKernel(function, FlowGraph(blocks, outline, e.zero), offsets, e.parameter_bytes, *shared, notes)
