"""Running a GEMM."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from warpsim.analysis.reference import Operands
from warpsim.api.limits import check_limits
from warpsim.api.modes import AnyTiming, Values, device_for
from warpsim.api.result import GemmResult, Result
from warpsim.execute.matrix.split_sums import multiply_with_splits
from warpsim.isa.formats import FORMATS
from warpsim.jit.subnormals import keeping_subnormals
from warpsim.kernels.families import kernel_for, launches_of
from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.program.listing import listing
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import with_own_arrays
from warpsim.runtime.replay import Replay
from warpsim.scenario.operands import (
    NAMES,
    Arrays,
    described_by,
    generated,
    given_operands,
    is_bias,
    kept_copy,
    shape_of,
)
from warpsim.scenario.schema import Scenario


@keeping_subnormals()
def run_gemm(loaded: Scenario, matrices: Sequence[Any], values: Values | None, timing: AnyTiming | None) -> Result:
    given = given_operands(loaded, **dict(zip(NAMES, matrices, strict=True)))
    kernel = kernel_for(asked := described_by(loaded, given))
    check_limits(kernel, values, timing)
    completed, gpu, notes = kernel.scenario, kernel.gemm.gpu, [*loaded.notes, *kernel.notes]
    operands = _operands(completed, given, notes) if values else None
    device = device_for(completed, gpu, timing)
    replay, output = (
        _launch(kernel, device, operands if values == "lanes" else None)
        if timing or values == "lanes"
        else (None, None)
    )
    if operands and values == "matrix":
        output = _users_view(kernel.gemm, multiply_with_splits(kernel.recipe, *kernel.gemm.kernels_view(*operands[:3])))
    return GemmResult(
        completed,
        gpu,
        kernel.family,
        kernel.launch,
        values,
        timing,
        output,
        replay.trace if replay else None,
        tuple(notes),
        operands,
        partial(_listing, completed.model_copy(update={"gpu": gpu})),
        _replay=replay,
        _asked=asked,
    )


def _listing(scenario: Scenario) -> str:
    return "\n\n".join(listing(program) for program, _ in launches_of(kernel_for(scenario)))


def _operands(scenario: Scenario, given: Arrays, notes: list[str]) -> Operands:
    """The three matrices in the kernel's types, each with a batch axis. A C that is never read takes no memory."""
    assert scenario.problem
    arrays = []
    for name in NAMES:
        element, shape = FORMATS[getattr(scenario.types, name)], shape_of(scenario.problem, name)
        if name in given:
            array = kept_copy(given[name], element, name, notes, scenario.kernel.tf32_rounding)
        elif name == "c" and not scenario.epilogue.beta:
            array = np.broadcast_to(np.zeros((), element.dtype), shape)
        else:
            array = generated(scenario.data, name, shape[-1:] if is_bias(scenario, name) else shape, element)
        array = np.broadcast_to(array, shape) if is_bias(scenario, name) else array
        arrays.append(array if array.ndim == 3 else array[None])
    epilogue = scenario.epilogue
    if "c" in given and not epilogue.beta:
        notes.append("C plays no part, since epilogue.beta is 0.")
    return Operands(arrays[0], arrays[1], arrays[2], epilogue.alpha, epilogue.beta, epilogue.relu)


def _launch(kernel: GemmKernel, device: Device, operands: Operands | None) -> tuple[Replay | None, np.ndarray | None]:
    """Given operands, the kernel is executed too, and gives D."""
    gemm, memory = kernel.gemm, device.memory
    calls, buffers = with_own_arrays(launches_of(kernel), gemm.gpu, memory)
    if not operands:
        return device.run(calls, values=False), None
    a, b, c = gemm.kernels_view(*operands[:3])
    for name, array in gemm.in_memory(a, b, c).items():
        memory.view(buffers[name]).view(array.dtype).reshape(array.shape)[...] = array
    replay = device.run(calls)
    return replay, _users_view(gemm, memory.view(buffers["d"]).view(c.dtype).reshape(c.shape).copy())


def _users_view(gemm: Gemm, d: np.ndarray) -> np.ndarray:
    d = d.mT if gemm.transposed else d
    return d if gemm.batch > 1 else d[0]
