"""Compares each of Blackwell's dense forms with the `mmasim` package, on random sums with special values among them.

pip install --no-deps mmasim && python -m benchmarks.blackwell.arithmetic
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from mmasim.nv_ptx import sim

import warpsim
from warpsim.isa.atoms import Atom
from warpsim.isa.catalogue import atoms_of
from warpsim.isa.formats import E2M1, F16, F32, Format
from warpsim.isa.kinds import MMA_KINDS
from warpsim.layout.gemm import ceil_div


def forms() -> Iterator[tuple[str, Atom]]:
    """All with floats, and on the RTX 5090 also the older ones of 16 rows."""
    for kind in MMA_KINDS.values():
        for a, b, d, scaling in product(kind.operands, kind.operands, kind.accumulators, kind.scalings):
            if kind.takes(a, b, d) and d.is_float:
                words = [f"kind::{kind.name}", f"m128n8k{kind.depth}", d, a, b]
                words += [f"block{kind.depth // scaling.per_row}", scaling.format] if scaling else []
                yield "b200", warpsim.atom(".".join(map(str, ["tcgen05.mma", *words])))
    for atom in atoms_of("mma") + atoms_of("mma.kind"):
        if atom.shape.m == 16 and atom.d in (F16, F32) and not atom.sparsity:
            yield "rtx5090", atom


def oracle(atom: Atom) -> Any:
    words = ["m{}n{}k{}".format(*atom.shape), *([f"kind::{atom.kind}"] if atom.kind else [])]
    types = [atom.d, atom.a, atom.b, *([atom.c] if atom.op == "mma" else [])]
    if atom.scaling:
        words = [*words, f"block{atom.depth // atom.scaling.per_row}"]
        types = [*types, atom.scaling.format]
    name = ("MMA" if atom.op == "mma" else "TCGen05MMA") + ("BlockScale" if atom.scaling else "")
    return getattr(sim, name)("RTX Blackwell" if atom.op == "mma" else "Blackwell", ".".join(map(str, words + types)))


def drawn(random: np.random.Generator, shape: tuple[int, ...], element: Format, is_scale: bool = False) -> np.ndarray:
    """Each matrix is of one sort: ordinary, widely spread, mostly zeros, or any bits at all."""
    sort = random.integers(4, size=(shape[0], 1, 1))
    normal = random.standard_normal(shape)
    spread = random.uniform(-1, 1, shape) * np.minimum(2.0 ** (element.exponent_bits - 1), 140) * (sort == 1)
    with np.errstate(all="ignore"):
        values = np.exp2(spread + normal) if is_scale else 2 * normal * np.exp2(spread)
        values = np.where((sort == 2) & (random.random(shape) < 0.9) & (not is_scale), 0, values).astype(element.dtype)
    any_bits = random.integers(1 << element.bits, size=shape).astype(f"u{element.bytes}").view(element.dtype)
    return np.where(sort == 3, any_bits, values)


def as_tensor(rows: np.ndarray, element: Format, atom: Atom) -> torch.Tensor:
    """As registers hold them, with k last."""
    bits = element.to_bits(np.ascontiguousarray(rows))
    if element.bits >= 8:
        return torch.from_numpy(bits).view(getattr(torch, element.dtype.name))
    padded = bits << 2 if element == E2M1 else bits
    return torch.from_numpy(padded if atom.container_bits else bits[..., ::2] | (bits[..., 1::2] << 4))


def differences(gpu: str, atom: Atom, sums: int, random: np.random.Generator) -> tuple[int, int]:
    """How many sums differ, and how many are not finite."""
    m, n, k = atom.shape
    count = ceil_div(sums, atom.shape.mn)
    given = {
        name: drawn(random, (count, *shape), atom.format(name))
        for name, shape in zip("abc", [(m, k), (k, n), (m, n)], strict=True)
    }
    if atom.scaling:
        shapes = {"scale_a": (m, atom.scaling.per_row), "scale_b": (atom.scaling.per_row, n)}
        given |= {name: drawn(random, (count, *shape), atom.scaling.format, True) for name, shape in shapes.items()}
    tensors = []
    for name, x in given.items():
        tensor = as_tensor(x.mT if name.endswith("b") else x, atom.format(name), atom)
        tensors.append(
            tensor if name == "c" else tensor.unsqueeze(1 if name.endswith("b") else 2).expand(count, m, n, -1)
        )
    d = warpsim.mma(atom, gpu=gpu, **given)
    expected = oracle(atom).dpa(*tensors).numpy()
    return np.count_nonzero(atom.d.to_bits(d) != atom.d.to_bits(expected)), np.count_nonzero(~np.isfinite(d))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sums", type=int, default=100_000, help="of each form")
    sums, random = parser.parse_args().sums, np.random.default_rng(0)
    results = {atom.ptx: differences(gpu, atom, sums, random) for gpu, atom in forms()}
    for name, (wrong, _) in results.items():
        if wrong:
            print(f"{name}: {wrong} differ")
    wrong, special = np.sum(list(results.values()), axis=0)
    print(f"{len(results)} forms, {sums} sums or more of each: {wrong} differ, and {special} are not finite")
    sys.exit(bool(wrong))
