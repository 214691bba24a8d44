"""Matrix instructions, and the loads and stores of their fragments."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from warpsim.hardware.tensor_cores import TURING, require
from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE, Atom, OperandName
from warpsim.isa.catalogue import atoms_of, find_atom
from warpsim.isa.formats import FORMATS, Format, Type
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Register
from warpsim.program.modes import Repacking
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import Emitter, elements, lowers
from warpsim.ptx.lowering.memory import access, take_space
from warpsim.ptx.lowering.words import LONG, WORD, Kind, RefusalError, Words, require_operands
from warpsim.ptx.syntax import Operand

MAX_FRAGMENT_ACCESS = 8  # bytes
_LANES = np.arange(WARP_SIZE)


def _register_kind(element: Format) -> Kind:
    return Kind(element) if element.bits == 64 else WORD


def fragment(e: Emitter, atom: Atom, name: OperandName, operand: Operand) -> list[Register]:
    kind = _register_kind(atom.format(name))
    return [e.target(part) if name == "d" else e.value(part, kind) for part in elements(operand, atom.registers(name))]


def split_metadata(
    e: Emitter, atom: Atom, operands: Sequence[Operand]
) -> tuple[list[Register], int, Sequence[Operand]]:
    """A sparse instruction's metadata and selector, and the operands after them."""
    if not atom.sparsity:
        return [], 0, operands
    require_operands(len(operands) >= 2)
    return [e.value(elements(operands[0], 1)[0])], e.number(operands[1], range(atom.selectors)), operands[2:]


@lowers("mma", "wmma.mma", "dp4a", "dp2a")
def multiply(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand, *more: Operand) -> None:
    """`more` has any metadata and selector, and any scales, each with its selectors of bytes and threads."""
    atom = require(e.gpu, find_atom(words.take_all()))
    metadata, selector, scales = split_metadata(e, atom, more)
    require_operands(len(scales) == (4 if atom.scaling else 0))
    sources = fragment(e, atom, "a", a) + metadata + fragment(e, atom, "b", b) + fragment(e, atom, "c", c)
    sources += [
        e.value(part) for operand, count in zip(scales, (1, 2, 1, 2), strict=False) for part in elements(operand, count)
    ]
    e.emit(Op.MMA, fragment(e, atom, "d", d), sources, atom=atom, index=selector)


def _matrices(words: Words, registers: Operand, shapes: dict[str, Repacking]) -> tuple[tuple[Operand, ...], Flag, dict]:
    """The registers and the flags of the instruction for 16 bits, and for a shape of bytes the fields of its REPACK."""
    words.skip("sync", "aligned", "shared", "shared::cta")
    shape = words.need("m8n8", *shapes)
    size = 2 if shape == "m16n16" else 1
    parts = elements(registers, size * int(words.need(*["x1", "x2", "x4"][: 4 - size])[1]))
    if shape == "m8n8":
        words.need("b16")
        return parts, words.flags("trans"), {}
    if shapes[shape] != Repacking.WIDENED:
        words.need("trans")
    bits = 8 if words.need("b8", "b8x16") == "b8" else words.choose({"b6x16_p32": 6, "b4x16_p64": 4})
    return parts, Flag.NONE, {"mode": shapes[shape], "width": bits}


@lowers("ldmatrix")
def load_matrices(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    parts, flags, repacking = _matrices(words, d, {"m8n16": Repacking.WIDENED, "m16n16": Repacking.LOADED_TRANSPOSED})
    targets = list(map(e.target, parts))
    e.emit(Op.LDMATRIX, targets, shared=e.address(a), width=VECTOR_BYTES, flags=flags)
    if repacking:
        e.emit(Op.REPACK, targets, targets, **repacking)


@lowers("stmatrix")
def store_matrices(e: Emitter, words: Words, a: Operand, b: Operand) -> None:
    parts, flags, repacking = _matrices(words, b, {"m16n8": Repacking.TO_STORE_TRANSPOSED})
    sources = list(map(e.value, parts))
    if repacking:
        sources = [e.compute(Op.MOV, source) for source in sources]
        e.emit(Op.REPACK, sources, sources, **repacking)
    e.emit(Op.STMATRIX, (), sources, shared=e.address(a), width=VECTOR_BYTES, flags=flags)


@lowers("movmatrix")
def transpose_matrix(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    words.skip("sync", "aligned", "m8n8", "trans", "b16")
    e.emit(Op.MOVMATRIX, [e.target(d)], [e.value(a)])


class _Tile(NamedTuple):
    """A WMMA operand in memory. A row is whatever is contiguous."""

    element: Format
    places: np.ndarray
    """[register, lane, element in the register] -> (row, byte in the row)."""
    space: str
    start: Register
    pitch: Register


def _tile(e: Emitter, words: Words, pointer: Operand, stride: Operand | None) -> _Tile:
    words.skip("sync", "aligned")
    name: OperandName = words.choose({"a": "a", "b": "b", "c": "c", "d": "d"})
    order = words.need("row", "col")
    space = take_space(e, words)
    element = words.choose(FORMATS)
    shape = words.need(*{"m{}n{}k{}".format(*atom.shape) for atom in atoms_of("wmma")})
    wanted = {"a": f"aligned.{order}", "b": f"{order}.{shape}"}.get(name, shape)
    atoms = [atom for atom in atoms_of("wmma") if atom.has(shape) and atom.has(wanted) and atom.format(name) == element]
    if not atoms:
        raise RefusalError(f"warpsim has no {shape} fragment of {element}")
    coordinates = require(e.gpu, atoms[0]).coordinates(name)
    coordinates = coordinates if (order == "row") == (name != "b") else coordinates[..., ::-1]
    places = (coordinates * (1, element.bytes)).reshape(WARP_SIZE, -1, element.per_register, 2).swapaxes(0, 1)
    pitch = e.literal(int(coordinates[..., 1].max()) + 1) if stride is None else e.value(stride)
    return _Tile(element, places, space, e.pointer(pointer), pitch)


class _Addresses:
    """Addresses in a tile that differ from one another by the same amount in every lane."""

    def __init__(self, e: Emitter, tile: _Tile, places: np.ndarray) -> None:
        """`places` is each lane's (row, byte) for the first."""
        self.e, self.tile, self.first = e, tile, places[0]
        lanes = np.arange(e.geometry.threads) % WARP_SIZE
        with e.in_prologue():
            rows = e.per_thread(places[lanes, 0])
            columns = e.per_thread(places[lanes, 1] // tile.element.bytes)
        self.rows = {0: self._past(tile.start, e.compute(Op.FMA, rows, tile.pitch, columns), tile.element.bytes)}

    def _past(self, start: Register, count: Register, size: int) -> Register:
        kind = WORD if self.tile.space == "shared" else LONG
        return self.e.compute(Op.FMA, count, self.e.literal(size), start, kind=kind, source_type=Type.U32)

    def at(self, place: np.ndarray) -> Address:
        """Of the access in which lane 0 points at `place`."""
        row, byte = (place - self.first).tolist()
        size = self.tile.element.bytes
        if self.tile.pitch in self.e.literals:
            pitch = self.e.literals[self.tile.pitch] % (1 << 32)
            return Address(offset=row * pitch * size + byte, lanes=self.rows[0])
        if row not in self.rows:
            self.rows[row] = self._past(self.rows[0], self.tile.pitch, row * size)
        return Address(offset=byte, lanes=self.rows[row])


def _core_matrix_order(tile: _Tile) -> Flag | None:
    """TRANSPOSE or NONE if each register is an 8-row matrix as ldmatrix deals it out, and None if not."""
    g, t, size = _LANES[:, None] // 4, _LANES[:, None] % 4, tile.element.bytes
    slots = np.arange(tile.element.per_register)
    relative = tile.places - tile.places[:, :1, :1]
    if size <= 4 and (relative[..., 0] == g).all() and (relative[..., 1] == 4 * t + size * slots).all():
        return Flag.NONE
    transposed = size == 2 and (relative[..., 0] == 2 * t + slots).all() and (relative[..., 1] == 2 * g).all()
    return Flag.TRANSPOSE if transposed else None


@lowers("wmma.load")
def load_fragment(e: Emitter, words: Words, d: Operand, a: Operand, stride: Operand | None = None) -> None:
    """As ptxas does it: with ldmatrix from shared memory where that fits, and each repeated register only once."""
    is_operand = "c" not in words.left
    tile = _tile(e, words, a, stride)
    targets = list(map(e.target, elements(d, len(tile.places))))
    corners = tile.places[:, 0, 0].tolist()
    distinct = len({tuple(corner) for corner in corners})
    tile, order = tile._replace(places=tile.places[:distinct]), _core_matrix_order(tile)
    if order is not None and is_operand and tile.space == "shared" and e.gpu.compute_capability >= TURING:
        _load_core_matrices(e, tile, targets[:distinct], order)
    elif order == Flag.TRANSPOSE:
        untransposed = np.stack([_LANES // 4, _LANES % 4 * 4], axis=-1)
        addresses = _Addresses(e, tile, untransposed)
        for target, corner in zip(targets[:distinct], tile.places[:, 0, 0], strict=True):
            access(e, Op.LOAD, tile.space, addresses.at(corner), [target], (), WORD, width=4)
            e.emit(Op.MOVMATRIX, [target], [target])
    else:
        _move_elements(e, Op.LOAD, tile, targets[:distinct])
    for target, corner in zip(targets[distinct:], corners[distinct:], strict=True):
        e.emit(Op.MOV, [target], [targets[corners.index(corner)]])


def _load_core_matrices(e: Emitter, tile: _Tile, targets: list[Register], order: Flag) -> None:
    for first in range(0, len(targets), 4):
        corners = tile.places[first : first + 4, 0, 0]
        rows = corners[_LANES // CORE_ROWS % len(corners)] + np.outer(_LANES % CORE_ROWS, (1, 0))
        address = _Addresses(e, tile, rows).at(rows[0])
        e.emit(Op.LDMATRIX, targets[first : first + 4], shared=address, width=VECTOR_BYTES, flags=order)


@lowers("wmma.store")
def store_fragment(e: Emitter, words: Words, a: Operand, b: Operand, stride: Operand | None = None) -> None:
    tile = _tile(e, words, a, stride)
    kind = _register_kind(tile.element)
    _move_elements(e, Op.STORE, tile, [e.value(part, kind) for part in elements(b, len(tile.places))])


def _move_elements(e: Emitter, op: Op, tile: _Tile, registers: list[Register]) -> None:
    """Whole registers where a lane's elements are neighbours in memory, and else one element at a time."""
    size, per_register = tile.element.bytes, tile.element.per_register
    places = tile.places[:, 0].reshape(-1, 2)
    addresses = _Addresses(e, tile, tile.places[0, :, 0])
    run = next((n for n, (a, b) in enumerate(pairwise(places), 1) if (b - a != (0, size)).any()), len(places))
    run = min(run, MAX_FRAGMENT_ACCESS // size) if run >= per_register else 1
    for first in range(0, len(places), run):
        register, slot = divmod(first, per_register)
        field = e.literal(8 * size * slot), e.literal(8 * size)
        parts = registers[register : register + run // per_register]
        if not parts:
            parts = [e.new() if op == Op.LOAD else e.compute(Op.BFE, registers[register], *field)]
        dst, src = (parts, []) if op == Op.LOAD else ([], parts)
        access(e, op, tile.space, addresses.at(places[first]), dst, src, Kind(tile.element), width=run * size)
        if op == Op.LOAD and run < per_register:
            e.emit(Op.BFI, [registers[register]], [parts[0], registers[register] if slot else e.literal(0), *field])
