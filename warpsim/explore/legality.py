"""Asking the kernel families whether a kernel launches. They alone know their rules."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from warpsim.errors import WarpsimError
from warpsim.kernels.families import family_of
from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.scenario.loading import gpu_of
from warpsim.scenario.operands import described_by, given_operands
from warpsim.scenario.schema import Kernel, Scenario

KernelKeys = dict[str, Any]
"""The `kernel` section of a scenario."""


def settled(scenario: Scenario) -> Scenario:
    """The scenario with its sizes known and its GPU's model read, so that trying a kernel in it is quick."""
    described = described_by(scenario, given_operands(scenario))
    return described.model_copy(update={"gpu": gpu_of(scenario)})


def launchable(scenario: Scenario, keys: Mapping[str, Any]) -> GemmKernel | None:
    """The kernel with these keys in place of the scenario's own, if it launches."""
    try:
        gemm = Gemm.of(scenario.model_copy(update={"kernel": Kernel(**keys)}), gpu_of(scenario))
        return family_of(gemm)(gemm)
    except (WarpsimError, ValidationError):
        return None


def keys_of(scenario: Scenario) -> KernelKeys:
    return scenario.kernel.model_dump(exclude_none=True)
