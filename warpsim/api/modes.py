"""The ways to compute values and to time, and the device that a scenario calls for."""

from typing import Any, Literal, get_args

from warpsim.engine.machine import Settings
from warpsim.errors import WarpsimError
from warpsim.hardware.model import Gpu
from warpsim.jit.first_run import plan
from warpsim.runtime.device import Device
from warpsim.runtime.memory import BEYOND_THE_HOST, GlobalMemory
from warpsim.scenario.schema import Scenario

Values = Literal["matrix", "lanes"]
Timing = Literal["detailed", "fast"]
AnyTiming = Timing | Literal["rough"]
"""The tuner first ranks its kernels by the least sample that fast timing would take."""

plan("warpsim.api.compiled_parts")


def check_choice(name: str, value: object, choices: Any) -> None:
    if value is not None and str(value) not in get_args(choices):
        raise WarpsimError(f"{name} is {', '.join(map(repr, get_args(choices)))} or None, not {value!r}")


def device_for(scenario: Scenario, gpu: Gpu, timing: str | None) -> Device:
    settings = Settings(
        fast=timing in ("fast", "rough"),
        rough=timing == "rough",
        clock_mhz=scenario.clock_mhz,
        warm_l2=scenario.l2 == "warm",
        traced_sms=tuple(scenario.trace.sms),
        window=scenario.trace.window,
        max_events=scenario.trace.max_instructions,
    )
    return Device(gpu, settings if timing else None, GlobalMemory(BEYOND_THE_HOST if scenario.ptx else 0))
