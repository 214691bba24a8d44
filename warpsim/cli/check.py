"""`warpsim check`."""

import json

import warpsim
from warpsim.cli import options
from warpsim.errors import LaunchError


def check(
    file: options.File = None,
    gpu: options.GpuName = None,
    m: options.M = None,
    n: options.N = None,
    k: options.K = None,
    type_: options.TypeName = None,
    kernel: options.KernelName = None,
    changes: options.Changes = None,
    as_json: options.Json = False,
) -> None:
    """Say whether a kernel launches and what limits its occupancy, or else the nearest kernels that do."""
    answer = warpsim.check(options.given_scenario(file, changes, gpu=gpu, m=m, n=n, k=k, type=type_, kernel=kernel))
    if as_json:
        print(json.dumps(answer.to_dict()))
    elif answer:
        print(answer)
    if not answer:
        raise LaunchError(answer)
