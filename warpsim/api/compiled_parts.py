"""What a first run compiles, in parts that processes can take on side by side."""

from functools import partial
from typing import Any

import numpy as np

from warpsim.api.running import run
from warpsim.execute.entries import examples
from warpsim.execute.execution import Execution
from warpsim.execute.gen5.dispatch import run_gen5
from warpsim.execute.interpreter import advance
from warpsim.execute.tensor.dispatch import run_on_tensor_core
from warpsim.execute.units.dispatch import run_on_unit
from warpsim.jit import specialise
from warpsim.jit.first_run import Part
from warpsim.kernels.families import kernel_for, launches_of
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import with_own_arrays
from warpsim.scenario.loading import load_scenario

_SMALL = {"gpu": "h100", "problem": {"m": 64, "n": 64, "k": 64}}


def _engine() -> None:
    run(_SMALL, values=None)
    run("h100_f16_4096", values=None, timing="fast")
    run(_SMALL | {"kernel": {"op": "mma", "split_k": 2}}, values=None)


def _matrix_path(element: str) -> None:
    run(_SMALL | {"types": {"a": element, "b": element}}, timing=None)


def _infinite_products() -> None:
    run(_SMALL, *np.full((2, 64, 64), np.inf, np.float16), timing=None)


def _executor(entry: Any) -> None:
    """Any program gives the types of its arguments."""
    kernel = kernel_for(load_scenario(_SMALL))
    device = Device(kernel.gemm.gpu)
    (call,), _ = with_own_arrays(launches_of(kernel), device.gpu, device.memory)
    with device.invoke(call) as invocation:
        execution = Execution(call.kernel.executable, invocation, device.memory.contents(invocation.buffers))
        specialise(entry, *examples(execution.scheduler.residents[0].state)[entry])


PARTS = (
    Part(partial(_executor, advance), seconds=12),
    Part(_engine, seconds=11),
    Part(partial(_executor, run_gen5), seconds=5, is_usual=False),
    Part(partial(_executor, run_on_unit), seconds=4),
    Part(partial(_executor, run_on_tensor_core), seconds=4),
    *(Part(partial(_matrix_path, element), seconds=1) for element in ("f16", "f32", "s8")),
    Part(_infinite_products, seconds=0.5),
)
