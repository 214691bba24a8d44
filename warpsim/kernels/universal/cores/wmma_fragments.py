"""A warp's grid of WMMA accumulator fragments, and the iterator that takes them out a row at a time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.hardware.catalogue import GpuSpec, load_gpu
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import choices, has, require, summation
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.catalogue import atoms_of
from warpsim.isa.formats import F16, F32, F64, S32
from warpsim.kernels.universal.arguments import accumulating, as_format, as_shape, as_warp_tile, named_wmma
from warpsim.kernels.universal.fragment_iterator import FragmentIterator, MatrixShape
from warpsim.kernels.universal.warp_mma import Cell, Fragment, WarpMma
from warpsim.layout.gemm import GemmCoord, GemmShape, Operand
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op
from warpsim.scenario.arrays import as_array
from warpsim.scenario.conversion import converted_with_warning


@dataclass(frozen=True)
class WmmaTensorOpPolicy:
    warp: GemmShape
    instruction: GemmShape

    elements_per_access = 2
    wmma_fragments_per_access = 1

    @property
    def operator_count(self) -> MatrixShape:
        return MatrixShape(*self.warp.tiles(self.instruction)[:2])

    @property
    def rows_per_iteration(self) -> int:
        return self.instruction.m

    @property
    def iterations(self) -> int:
        return self.operator_count.row


@dataclass(frozen=True, init=False, repr=False)
class FragmentIteratorWmmaTensorOp(FragmentIterator):
    """fragment_iterator_wmma_tensor_op.h. It counts whole WMMA fragments, and takes one row of them an iteration.

    `warp` is the warp's tile, and `element` is the accumulators' type, f32 by default. `instruction` is a shape, which
    is 16x16x16 by default, or an atom or its name.
    """

    atom: Atom

    def __init__(self, warp: Any, element: Any = None, instruction: Any = None) -> None:
        atom = named_wmma(instruction, element) or accumulating(
            "wmma", F32 if element is None else element, instruction
        )
        super().__init__(as_warp_tile(warp, atom.shape), atom.c)
        object.__setattr__(self, "atom", atom)

    @property
    def policy(self) -> WmmaTensorOpPolicy:
        return WmmaTensorOpPolicy(self.warp, self.atom.shape)

    @property
    def elements_per_access(self) -> int:
        return VECTOR_BYTES // self.element.bytes

    @property
    def values_per_slot(self) -> int:
        return self.atom.shape.mn // WARP_SIZE

    @property
    def padding(self) -> int:
        return 4 * self.policy.elements_per_access

    @cached_property
    def gather(self) -> np.ndarray:
        rows, columns = self.policy.operator_count
        return np.arange(rows * columns).reshape(rows, columns)

    @property
    def staging(self) -> np.ndarray:
        inside = self.atom.coordinates("c")
        return np.concatenate([inside + (0, column) for column in range(0, self.warp.n, self.atom.shape.n)], axis=1)  # noqa: RUF005

    @property
    def output_rows(self) -> np.ndarray:
        return np.arange(self.warp.m).reshape(self.policy.iterations, self.policy.rows_per_iteration)


class Part(NamedTuple):
    """One mma.sync of a wmma.mma: which registers of the WMMA fragments it takes."""

    a: list[int]
    b: list[int]
    c: list[int]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class WmmaAccumulator(WarpMma):
    """wmma_accumulator.h: a warp's grid of accumulator fragments, `blocks_x` across and `blocks_y` down.

    A WMMA kernel takes its main loop's instructions from it. `init` and `multiply_accumulate` do the same work on
    arrays, with the bits of `gpu`, and leave the sums in `tile`.

    `warp` is the warp's tile. `element` is the accumulators' type, and `operands` that of A and B: by default f32 and
    f16. `instruction` is a shape, which is 16x16x16 by default, or an atom or its name.
    """

    gpu: Gpu

    def __init__(
        self, warp: Any, element: Any = None, instruction: Any = None, *, operands: Any = None, gpu: GpuSpec = "h100"
    ) -> None:
        model = load_gpu(gpu)
        atom = _instruction(model, element, instruction, operands)
        super().__init__(atom, as_warp_tile(warp, atom.shape))
        object.__setattr__(self, "gpu", model)

    def __repr__(self) -> str:
        return (
            f"<WmmaAccumulator of a {self.warp.m} x {self.warp.n} tile of {self.atom.c} on {self.gpu.name}: "
            f"{self.blocks_y} down and {self.blocks_x} across, of {self.atom.shape} on {self.atom.a}>"
        )

    @property
    def blocks_x(self) -> int:
        return self.count.n

    @property
    def blocks_y(self) -> int:
        return self.count.m

    def cells(self) -> list[Cell]:
        return list(product(range(self.blocks_y), range(self.blocks_x)))

    def order(self) -> list[Cell]:
        """(y, x) of each fragment, in the order of their instructions: down each column in turn."""
        return [(y, x) for x in range(self.blocks_x) for y in range(self.blocks_y)]

    @property
    def tile(self) -> np.ndarray:
        """The sums so far, as a matrix."""
        return np.block([list(row) for row in self._blocks])

    @property
    def accumulators(self) -> np.ndarray:
        """[fragment, value, lane]: the sums as the registers hold them, with the fragments numbered row by row."""
        return self.distribute(self.tile).reshape(self.count.mn, -1, WARP_SIZE)

    def init(self) -> None:
        """Sets every sum to zero."""
        self._blocks[:] = 0

    def multiply_accumulate(self, a: Any, b: Any) -> None:
        """Adds a @ b to the sums, with one instruction for each fragment and each step along k."""
        from warpsim.execute.matrix.instruction import execute  # these need Numba, and checking a kernel doesn't
        from warpsim.jit.subnormals import keeping_subnormals

        with keeping_subnormals():
            a, b = self._operands(a, b)
            y, x = np.transpose(self.order())
            rule = summation(self.gpu, self.atom)
            for start in range(0, len(b), self.atom.shape.k):
                step = slice(start, start + self.atom.shape.k)
                tile_a = np.stack(np.vsplit(a[:, step], self.blocks_y))
                tile_b = np.stack(np.hsplit(b[step], self.blocks_x))
                self._blocks[y, x] = execute(self.atom, rule, tile_a[y], tile_b[x], self._blocks[y, x])

    def fragment_iterator(self) -> FragmentIteratorWmmaTensorOp:
        """The iterator that takes `accumulators` through the epilogue."""
        return FragmentIteratorWmmaTensorOp(self.warp, instruction=self.atom)

    @cached_property
    def _blocks(self) -> np.ndarray:
        """[y, x] -> that fragment's sums, as a matrix."""
        return np.zeros((self.blocks_y, self.blocks_x, *self.atom.shape[:2]), self.atom.c.dtype)

    def _operands(self, a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
        a = as_array(a, "a")
        b = as_array(b, "b")
        m, n, _ = self.warp
        depth = self.atom.shape.k
        if a.ndim != 2 or len(a) != m or b.shape != (a.shape[1], n) or len(b) % depth:
            raise WarpsimError(
                f"a and b should have shapes ({m}, k) and (k, {n}), where k is a multiple of {depth}, "
                f"not {a.shape} and {b.shape}"
            )
        return converted_with_warning(a, self.atom.a, "a"), converted_with_warning(b, self.atom.b, "b")

    @cached_property
    def _native(self) -> Atom | None:
        """The mma.sync into which ptxas expands each wmma.mma: the largest that rounds as it does. Volta has none."""
        gpu, wmma = self.gpu, self.atom
        tall = wmma.shape.transpose() if self._is_transposed else wmma.shape

        def stands_in(atom: Atom) -> bool:
            if (atom.a, atom.b, atom.c, atom.threads) != (wmma.a, wmma.b, wmma.c, WARP_SIZE) or atom.saturate:
                return False
            fits = has(gpu, atom) and atom.shape.divides(tall)
            return fits and summation(gpu, atom) == summation(gpu, wmma)

        return max(filter(stands_in, atoms_of("mma")), key=lambda atom: atom.shape.mnk, default=None)

    def fragment(self, operand: Operand) -> np.ndarray:
        """A fragment that repeats its contents is loaded once."""
        places = self.atom.coordinates(operand.value)
        return places[:, : len(np.unique(places[0], axis=0))]

    def instructions(self, a: Fragment, b: Fragment, c: Fragment) -> list[Instruction]:
        if self._native is None:
            return super().instructions(a, b, c)
        instructions = []
        for part in self._parts:
            left, right, sums = (tuple(whole[r] for r in taken) for whole, taken in zip((a, b, c), part, strict=True))
            operands = right + left if self._is_transposed else left + right
            instructions.append(Instruction(Op.MMA, sums, operands + sums, atom=self._native))
        return instructions

    @property
    def _is_transposed(self) -> bool:
        """m8n32k16 runs with A and B swapped, and so leaves its accumulators transposed."""
        return self.atom.shape.m < self.atom.shape.n

    @cached_property
    def _parts(self) -> list[Part]:
        assert self._native
        a, b, c = (self._native.coordinates(name)[0] for name in ("a", "b", "c"))
        shape = self._native.shape
        if self._is_transposed:
            a, b, c, shape = b, a, c[:, ::-1], shape.transpose()
        starts = (range(0, whole, part) for whole, part in zip(self.atom.shape, shape, strict=True))
        corners = sorted((GemmCoord(*corner) for corner in product(*starts)), key=GemmCoord.knm)
        return [
            Part(*(self._holding(x, places + at.of(x)) for x, places in zip(Operand, (a, b, c), strict=False)))
            for at in corners
        ]

    def _holding(self, operand: Operand, places: np.ndarray) -> list[int]:
        """The registers of a WMMA fragment in which lane 0 has these values."""
        each = self.format(operand).per_register
        registers = self.fragment(operand)[0, ::each].tolist()
        return [registers.index(place) for place in places[::each].tolist()]


def _instruction(gpu: Gpu, element: Any, instruction: Any, operands: Any) -> Atom:
    inputs = None if operands is None else as_format(operands, "operands")
    if atom := named_wmma(instruction, element):
        if inputs not in (None, atom.a):
            raise WarpsimError(f"operands: {atom.ptx} multiplies {atom.a}, not {inputs}")
        return require(gpu, atom)
    inputs = inputs or F16
    usual = F64 if inputs == F64 else F32 if inputs.is_float else S32
    by_shape = choices(gpu, "wmma", inputs, inputs, usual if element is None else as_format(element, "element"))
    shape = next(iter(by_shape)) if instruction is None else as_shape(instruction, "instruction")
    if shape not in by_shape:
        raise WarpsimError(f"instruction: with {inputs}, WMMA has {', '.join(map(str, by_shape))}, not {shape}")
    return by_shape[shape]
