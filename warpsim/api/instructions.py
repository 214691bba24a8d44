"""Single matrix instructions: what they compute, and which lane holds which element."""

import math
from typing import Any

import numpy as np

from warpsim.api.limits import MAX_OPERAND_BYTES
from warpsim.errors import WarpsimError
from warpsim.execute.matrix.instruction import execute
from warpsim.execute.tensor.scaled_instruction import execute_scaled
from warpsim.hardware.catalogue import GpuSpec, load_gpu
from warpsim.hardware.tensor_cores import require, summation
from warpsim.isa.atoms import Atom
from warpsim.isa.catalogue import find_atom
from warpsim.isa.formats import UE4M3, Format
from warpsim.jit.subnormals import keeping_subnormals
from warpsim.scenario.arrays import as_array, leading_axes
from warpsim.scenario.conversion import converted_with_warning

_FIRST_GPUS = {100: "b200", 120: "rtx5090"}


def atom(name: str, *, gpu: GpuSpec | None = None) -> Atom:
    """The instruction with this PTX or CuTe name: its `shape`, its types, and the `coordinates` of its fragments.

    With a `gpu`, it is refused if that GPU lacks it, and has that GPU's fragments: Volta's WMMA has its own.
    """
    found = find_atom(str(name))
    return found if gpu is None else require(load_gpu(gpu), found)


@keeping_subnormals()
def mma(
    instruction: str | Atom,
    a: Any,
    b: Any,
    c: Any = 0,
    *,
    gpu: GpuSpec | None = None,
    metadata: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
) -> np.ndarray:
    """a @ b + c as one instruction computes it on the GPU, to the bit.

    `a` is (m, k), `b` is (k, n) and `c` is (m, n) or a scalar, whatever .row or .col the name has. Leading axes
    broadcast. Values of less than a byte come one to an element, but for PyTorch's float4_e2m1fn_x2, two along k.
    The GPU is by default an H100, or for one of Blackwell's own instructions a B200 or an RTX 5090.

    A sparse instruction takes an `a` that is pruned to its pattern, or the kept half, (m, k / 2), with `metadata`:
    a nibble for each chunk of a row.

    A block-scaled one takes `scale_a`, (m, s), and `scale_b`, (s, n), where s is `atom.scaling.per_row`.
    """
    found = instruction if isinstance(instruction, Atom) else atom(instruction)
    model = load_gpu(_FIRST_GPUS.get(found.since, "h100") if gpu is None else gpu)
    rule = summation(model, found)
    m, n, k = found.shape
    operands = _left_operands(found, a, metadata) | {
        "b": _operand(b, "b", (k, n), found.b),
        "c": _operand(_filled(c, "c", (m, n)), "c", (m, n), found.c),
        **_scales(found, scale_a=scale_a, scale_b=scale_b),
    }
    leading = leading_axes(**operands)
    if (size := math.prod(leading) * m * n * found.d.bytes) > MAX_OPERAND_BYTES:
        raise WarpsimError(f"the result would take {size} bytes, and the limit is {MAX_OPERAND_BYTES}")
    stacks = {name: np.broadcast_to(x, (1, *leading, *x.shape[-2:])) for name, x in operands.items()}
    return (execute_scaled if found.scaling else execute)(found, rule, **stacks)[0]


def _filled(value: Any, name: str, shape: tuple[int, int]) -> np.ndarray:
    array = as_array(value, name)
    return array if array.ndim else np.full(shape, array)


def _scales(atom: Atom, **given: Any) -> dict[str, np.ndarray]:
    if not atom.scaling:
        if any(value is not None for value in given.values()):
            raise WarpsimError(f"scales are for block-scaled instructions, and {atom.ptx} has none")
        return {}
    (element, count), scales = atom.scaling, {}
    for (name, value), shape in zip(given.items(), [(atom.shape.m, count), (count, atom.shape.n)], strict=True):
        if value is None:
            raise WarpsimError(f"{atom.ptx} needs {name}: a number, or {element} values of shape {shape}")
        if (array := _filled(value, name, shape)).dtype == np.uint8:
            raise WarpsimError(
                f"{name} is uint8, which may be bits or numbers: view it as {element.dtype}, or convert it to floats"
            )
        if array.dtype != element.dtype and (array < 0 if element == UE4M3 else array <= 0).any():
            lacks = "no sign" if element == UE4M3 else "no sign and no zero"
            raise WarpsimError(f"{name} has values that don't fit {element}, which has {lacks}")
        scales[name] = _operand(array, name, shape, element)
    return scales


def _left_operands(atom: Atom, a: Any, metadata: Any) -> dict[str, np.ndarray]:
    """A as the registers hold it, and its metadata if it is sparse."""
    m, _, k = atom.shape
    sparsity = atom.sparsity
    a = as_array(a, "a")
    if sparsity is None:
        if metadata is not None:
            raise WarpsimError(f"metadata is for sparse instructions such as mma.sp, and {atom.ptx} is dense")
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
    array = as_array(value, name)
    if array.shape[-2:] != shape:
        raise WarpsimError(f"{name} has shape {array.shape}, and the instruction needs its last two axes to be {shape}")
    if element.is_float and element.bits < 8 and not np.isfinite(array).all():
        raise WarpsimError(f"{name} has values that don't fit {element}, which has no NaN and no infinity")
    return converted_with_warning(array, element, name)
