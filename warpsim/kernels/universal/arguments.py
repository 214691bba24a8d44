"""The arguments of the warp-level classes that users can make too. They take a scenario's spellings."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from warpsim.errors import WarpsimError
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.catalogue import atoms_of, find_atom
from warpsim.isa.formats import FORMATS, Format
from warpsim.layout.gemm import GemmShape
from warpsim.scenario.spelling import Tile, TypeName

_TILE, _TYPE_NAME = TypeAdapter[tuple[int, int, int]](Tile), TypeAdapter[str](TypeName)


def validated(kind: TypeAdapter, value: Any, name: str) -> Any:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        raise WarpsimError(f"{name}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def as_format(value: Any, name: str) -> Format:
    return FORMATS[validated(_TYPE_NAME, value, name)]


def as_shape(value: Any, name: str) -> GemmShape:
    return GemmShape(*validated(_TILE, value, name))


def as_warp_tile(value: Any, unit: GemmShape) -> GemmShape:
    """A whole number of `unit` down and across."""
    tile = as_shape(value, "warp")
    if tile.m % unit.m or tile.n % unit.n:
        raise WarpsimError(f"warp: its m and n must be multiples of {unit.m} and {unit.n}, not {tile.m} and {tile.n}")
    return tile


def named_wmma(instruction: Any, element: Any) -> Atom | None:
    """The instruction, if it is given whole, as an atom or by its PTX name, and not by its shape."""
    is_name = isinstance(instruction, str) and "mma" in instruction.lower()
    atom = find_atom(instruction) if is_name else instruction
    if not isinstance(atom, Atom):
        return None
    if atom.op != "wmma" or atom.c != atom.d:
        raise WarpsimError(f"instruction: should be a wmma.mma whose C and D have one type, not {atom.ptx}")
    if element is not None and as_format(element, "element") != atom.c:
        raise WarpsimError(f"element: {atom.ptx} accumulates in {atom.c}, not {element}")
    return atom


def accumulating(kind: str, element: Any, instruction: Any = None) -> Atom:
    """A "volta", "wmma" or "tensor_op" instruction with that accumulator and shape. An epilogue ignores its k."""
    atoms = atoms_of("wmma" if kind == "wmma" else "mma")
    wanted = as_format(element, "element")
    family = [atom for atom in atoms if (atom.threads < WARP_SIZE) == (kind == "volta")]
    typed = {atom.shape[:2]: atom for atom in family if atom.c == atom.d == wanted}  # the usual shape is first
    if not typed:
        names = sorted({atom.c.name for atom in family})
        raise WarpsimError(f"element: {kind} accumulates in {' or '.join(names)}, not {wanted}")
    sides = next(iter(typed)) if instruction is None else as_shape(instruction, "instruction")[:2]
    if sides not in typed:
        shapes = ", ".join(f"{m}x{n}" for m, n in typed)
        raise WarpsimError(f"instruction: with {wanted}, {kind}'s m and n are one of {shapes}")
    return typed[sides]
