"""Single matrix instructions: what they compute, and which lane holds which element."""

import logging
import math
from typing import Any

import numpy as np

from warpsim.api.limits import MAX_OPERAND_BYTES
from warpsim.errors import WarpsimError
from warpsim.execute.matrix.instruction import execute
from warpsim.hardware.catalogue import GpuSpec, load_gpu
from warpsim.hardware.tensor_cores import require, summation
from warpsim.isa.atoms import Atom
from warpsim.isa.catalogue import find_atom
from warpsim.isa.formats import Format
from warpsim.jit.subnormals import keeping_subnormals
from warpsim.scenario.arrays import as_array, leading_axes
from warpsim.scenario.operands import converted


def atom(name: str, *, gpu: GpuSpec | None = None) -> Atom:
    """The instruction with this PTX or CuTe name: its `shape`, its types, and the `coordinates` of its fragments.

    With a `gpu`, it is refused if that GPU lacks it, and has that GPU's fragments: Volta's WMMA has its own.
    """
    found = find_atom(str(name))
    return found if gpu is None else require(load_gpu(gpu), found)


@keeping_subnormals()
def mma(
    instruction: str | Atom, a: Any, b: Any, c: Any = 0, *, gpu: GpuSpec = "h100", metadata: Any = None
) -> np.ndarray:
    """a @ b + c as one instruction computes it on the GPU, to the bit.

    `a` is (m, k), `b` is (k, n) and `c` is (m, n) or a scalar, whatever .row or .col the name has. Leading axes
    broadcast. 4-bit and 1-bit values come one to an element.

    A sparse instruction takes an `a` that is pruned to its pattern, or the kept half, (m, k / 2), with `metadata`:
    a nibble for each chunk of a row.
    """
    found = instruction if isinstance(instruction, Atom) else atom(instruction)
    rule, (m, n, k) = summation(load_gpu(gpu), found), found.shape
    c = as_array(c, "c")
    operands = _left_operands(found, a, metadata) | {
        "b": _operand(b, "b", (k, n), found.b),
        "c": _operand(c if c.ndim else np.full((m, n), c), "c", (m, n), found.c),
    }
    leading = leading_axes(**operands)
    if (size := math.prod(leading) * m * n * found.d.bytes) > MAX_OPERAND_BYTES:
        raise WarpsimError(f"the result would take {size} bytes, and the limit is {MAX_OPERAND_BYTES}")
    stacks = {name: np.broadcast_to(x, (1, *leading, *x.shape[-2:])) for name, x in operands.items()}
    return execute(found, rule, **stacks)[0]


def _left_operands(atom: Atom, a: Any, metadata: Any) -> dict[str, np.ndarray]:
    """A as the registers hold it, and its metadata if it is sparse."""
    (m, _, k), sparsity, a = atom.shape, atom.sparsity, as_array(a, "a")
    if sparsity is None:
        if metadata is not None:
            raise WarpsimError(f"metadata is for mma.sp and wgmma.sp, and {atom.ptx} is dense")
        return {"a": _operand(a, "a", (m, k), atom.a)}
    if a.shape[-2:] != (m, k if metadata is None else atom.depth):
        raise WarpsimError(
            f"a has shape {a.shape}, and the instruction needs its last two axes to be {(m, k)} with the zeros in "
            f"place and no metadata, or {(m, atom.depth)} with metadata of shape {(m, k // sparsity.chunk)}"
        )
    a = _operand(a, "a", a.shape[-2:], atom.a)
    if metadata is None:
        a, metadata = sparsity.compress(a)
    else:
        metadata = _operand(metadata, "metadata", (m, k // sparsity.chunk), atom.format("e"))
        leading_axes(a=a, metadata=metadata)
        sparsity.check(a, metadata)
    return {"a": a, "e": metadata}


def _operand(value: Any, name: str, shape: tuple[int, ...], element: Format) -> np.ndarray:
    array, notes = as_array(value, name), list[str]()
    if array.shape[-2:] != shape:
        raise WarpsimError(f"{name} has shape {array.shape}, and the instruction needs its last two axes to be {shape}")
    array = converted(array, element, name, notes)
    for note in notes:
        logging.getLogger("warpsim").warning(note)
    return array
