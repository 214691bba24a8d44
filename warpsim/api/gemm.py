"""Running a GEMM."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from warpsim.analysis.reference import Operands
from warpsim.api.limits import check_limits
from warpsim.api.modes import AnyTiming, Values, device_for
from warpsim.api.result import GemmResult, Result
from warpsim.isa.formats import FORMATS
from warpsim.isa.sparsity import Sparsity
from warpsim.jit.subnormals import keeping_subnormals
from warpsim.kernels.buffers import kernels_broadcasts, kernels_view
from warpsim.kernels.families import arrays_of, kernel_for, launches_of
from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.program.listing import listing
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import with_own_arrays
from warpsim.runtime.replay import Replay
from warpsim.scenario.broadcasts import BROADCASTS, broadcast_format, broadcast_shapes
from warpsim.scenario.conversion import kept_copy
from warpsim.scenario.operands import NAMES, Arrays, described_by, given_operands, is_bias, shape_of
from warpsim.scenario.random_data import CHUNK, generated
from warpsim.scenario.schema import Scenario


@keeping_subnormals()
def run_gemm(loaded: Scenario, matrices: Sequence[Any], values: Values | None, timing: AnyTiming | None) -> Result:
    given = given_operands(loaded, **dict(zip(NAMES + BROADCASTS, matrices, strict=False)))
    kernel = kernel_for(asked := described_by(loaded, given))
    check_limits(kernel, values, timing)
    completed = kernel.scenario
    gpu = kernel.gemm.gpu
    notes = [*loaded.notes, *kernel.notes]
    operands = _operands(completed, given, notes, kernel.gemm.sparsity) if values else None
    device = device_for(completed, gpu, timing)
    replay, output = (
        _launch(kernel, device, operands if values == "lanes" else None)
        if timing or values == "lanes"
        else (None, None)
    )
    if operands and values == "matrix":
        output = _multiply(kernel, operands)
    return GemmResult(
        scenario=completed,
        gpu=gpu,
        family=kernel.family,
        launch=kernel.launch,
        values=values,
        timing=timing,
        output=output,
        trace=replay.trace if replay else None,
        notes=tuple(notes),
        _operands=operands,
        _list_program=partial(_listing, completed.model_copy(update={"gpu": gpu})),
        _replay=replay,
        _asked=asked,
    )


def _listing(scenario: Scenario) -> str:
    return "\n\n".join(listing(program) for program, _ in launches_of(kernel_for(scenario)))


def _operands(scenario: Scenario, given: Arrays, notes: list[str], sparsity: Sparsity | None) -> Operands:
    """The three matrices in the kernel's types, each with a batch axis. A C that is never read takes no memory."""
    arrays = []
    for name in NAMES:
        element = FORMATS[getattr(scenario.types, name)]
        shape = shape_of(scenario, name)
        if name in given:
            array = kept_copy(given[name], element, name, notes, scenario.kernel.tf32_rounding)
        elif name == "c" and not scenario.epilogue.beta:
            array = np.broadcast_to(np.zeros((), element.dtype), shape)
        else:
            array = generated(scenario.data, name, shape[-1:] if is_bias(scenario, name) else shape, element)
        if name == "a" and sparsity:
            _make_sparse(array, sparsity, drawn=name not in given)
        array = np.broadcast_to(array, shape) if is_bias(scenario, name) else array
        arrays.append(array if array.ndim == 3 else array[None])
    epilogue = scenario.epilogue
    if "c" in given and not epilogue.beta:
        notes.append("C plays no part, since epilogue.beta is 0.")
    broadcasts = _broadcasts(scenario, given, notes)
    a, b, c = arrays
    return Operands(a, b, c, epilogue.alpha, epilogue.beta, epilogue.activation, broadcasts).with_layout_of(scenario)


def _make_sparse(a: np.ndarray, sparsity: Sparsity, drawn: bool) -> None:
    """An A that was drawn at random is pruned in place. The user's own must have the pattern already."""
    if drawn:
        for start in range(0, a.size, CHUNK):
            sparsity.prune(a.reshape(-1)[start : start + CHUNK])
    sparsity.occupied(a)  # refuses an A with too few zeros


def _broadcasts(scenario: Scenario, given: Arrays, notes: list[str]) -> Arrays:
    arrays = {}
    for name, shape in broadcast_shapes(scenario).items():
        element = broadcast_format(scenario, name)
        if name in given:
            array = kept_copy(given[name], element, name, notes, None)
        else:
            array = generated(scenario.data, name, shape, element)
        arrays[name] = array.reshape(-1, *shape)
    return arrays


def _kernels_view(gemm: Gemm, operands: Operands) -> tuple[np.ndarray, np.ndarray, np.ndarray, Arrays]:
    a, b, c = kernels_view(gemm, operands.a, operands.b, operands.c)
    return a, b, c, kernels_broadcasts(gemm, operands.broadcasts)


def _multiply(kernel: GemmKernel, operands: Operands) -> np.ndarray:
    """The whole-matrix path. Each group is a product of its own."""
    from warpsim.execute.matrix.split_sums import multiply_with_splits  # slow to import

    gemm, a, c = kernel.gemm, operands.a, operands.c
    parts = (
        [operands._replace(a=a[:, rows], b=b[None], c=c[:, rows]) for _, rows, b in operands.products()]
        if gemm.groups
        else [operands]
    )
    outputs = [_users_view(gemm, multiply_with_splits(kernel.recipe, *_kernels_view(gemm, part))) for part in parts]
    return np.concatenate(outputs) if outputs[1:] else outputs[0]


def _launch(kernel: GemmKernel, device: Device, operands: Operands | None) -> tuple[Replay | None, np.ndarray | None]:
    """Given operands, the kernel is executed too, and gives D."""
    gemm, memory = kernel.gemm, device.memory
    calls, buffers = with_own_arrays(launches_of(kernel), gemm.gpu, memory)
    if not operands:
        return device.run(calls, values=False), None
    if groups := gemm.groups:
        operands = operands._replace(
            a=groups.stacked(operands.a), b=operands.b[groups.order], c=groups.stacked(operands.c)
        )
    a, b, c, broadcasts = _kernels_view(gemm, operands)
    for name, array in arrays_of(kernel, a, b, c, broadcasts).items():
        memory.view(buffers[name]).view(array.dtype).reshape(array.shape)[...] = array
    replay = device.run(calls)
    stored = memory.view(buffers["d"]).view(c.dtype).copy()
    d = stored.reshape(c.shape) if gemm.row_major else stored.reshape(c.mT.shape).mT
    return replay, groups.joined(d.mT if gemm.transposed else d)[0] if groups else _users_view(gemm, d)


def _users_view(gemm: Gemm, d: np.ndarray) -> np.ndarray:
    d = d.mT if gemm.transposed else d
    d = d if gemm.scenario.layouts.c == "col" else np.ascontiguousarray(d)
    return d if gemm.batch > 1 else d[0]
