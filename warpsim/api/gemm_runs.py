"""What the questions about a GEMM's run start from: its workload, its kernel, and an index into its D."""

import operator
from typing import Any

import numpy as np

from warpsim.analysis.numerics import Index
from warpsim.analysis.run_data import RunData
from warpsim.analysis.workload import GemmWorkload
from warpsim.errors import WarpsimError
from warpsim.kernels.families import kernel_for
from warpsim.kernels.gemm import GemmKernel
from warpsim.kernels.split.parallel import ParallelSplitKernel


def gemm_of(run: RunData) -> GemmWorkload:
    if not isinstance(run.workload, GemmWorkload):
        raise WarpsimError("this is a question about a GEMM's output, and this run is of a PTX kernel")
    return run.workload


def kernel_of(run: RunData) -> GemmKernel:
    return kernel_for(gemm_of(run).scenario)


def first_launch(run: RunData) -> GemmKernel:
    """The kernel that multiplies. Parallel split-K has a second one, which only adds up the slices."""
    kernel = kernel_of(run)
    return kernel.slices if isinstance(kernel, ParallelSplitKernel) else kernel


def checked_index(run: RunData, index: tuple[Any, ...]) -> Index:
    """An index into D. A negative number counts from the end, as in NumPy."""
    problem = gemm_of(run).problem
    sides = {"batch": problem.batch} if problem.batch > 1 else {}
    sides |= {"row": problem.m, "column": problem.n}
    if len(index) != len(sides) or not all(isinstance(number, int | np.integer) for number in index):
        raise WarpsimError(f"an element of D is given by whole numbers: {', '.join(sides)}")
    for number, (name, side) in zip(index, sides.items(), strict=True):
        if not -side <= number < side:
            raise WarpsimError(f"D has no {name} {number}: choose from 0 to {side - 1}")
    return tuple(operator.index(number) % side for number, side in zip(index, sides.values(), strict=True))
