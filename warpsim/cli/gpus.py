"""`warpsim gpus`."""

from typing import Annotated

import typer

from warpsim.cli import options
from warpsim.cli.output import print_json


def gpus(
    name: Annotated[str | None, typer.Argument(help="A GPU or a model file: print each of its numbers.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the GPU models and what their timing rests on, or print one model with the origin of each number."""
    from rich.console import Console

    from warpsim.hardware.catalogue import gpu_names, load_gpu
    from warpsim.views.gpu_tables import gpu_list, gpu_numbers

    models = [load_gpu(spec) for spec in (gpu_names() if name is None else [name])]
    models.sort(key=lambda gpu: gpu.compute_capability)
    if as_json:
        print_json({gpu.name: gpu.model_dump() for gpu in models})
    else:
        Console(markup=False, highlight=False, emoji=False).print(gpu_numbers(*models) if name else gpu_list(models))
