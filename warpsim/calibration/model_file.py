"""The model file that a calibration writes: a known model as its base, and over that the measured numbers."""

import io
import logging
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from warpsim.calibration.derivation import derive
from warpsim.calibration.measurements import Measurements
from warpsim.errors import WarpsimError
from warpsim.hardware.catalogue import gpu_names, load_gpu
from warpsim.hardware.model import Gpu


def choose_base(device: Measurements, asked: str | None = None) -> Gpu:
    """The bundled model that was asked for, or else the closest one that has this GPU's instructions."""
    name, capability, sms = (device.get(f"device.{key}") for key in ("name", "compute_capability", "sms"))
    if not (isinstance(name, str) and isinstance(capability, int | float) and isinstance(sms, int | float)):
        raise WarpsimError("the measurements need device.name, device.compute_capability and device.sms")
    models = {known: load_gpu(known) for known in gpu_names()}
    if asked is not None:
        base = load_gpu(asked)
        if base != models.get(base.name):
            raise WarpsimError(f"the base must be one of {', '.join(models)}")
        if base.compute_capability != capability:
            logging.getLogger("warpsim").warning(
                "warning: the model will have the instructions, rounding and limits of %s, not of %s", base.name, name
            )
        return base
    kin = [gpu for gpu in models.values() if gpu.compute_capability == capability]
    if not kin:
        raise WarpsimError(
            f"no model has the compute capability of {name}, {capability / 10}; "
            f"name the closest with --base: {', '.join(models)}"
        )
    return min(kin, key=lambda gpu: (abs(gpu.sm.count - sms), gpu.name not in name.lower()))


def model_text(measurements: Measurements, base: Gpu, name: str) -> str:
    """Refuses numbers that no model can have."""
    title = measurements["device.name"]
    model: dict[str, Any] = {
        "base": base.name,
        "name": name,
        "title": title,
        "timing_basis": f"Microbenchmarks run on this {title}, and the figures of {base.name} for the rest.",
    }
    for key, derived in derive(measurements, base).items():
        *sections, leaf = key.split(".")
        section = model
        for part in sections:
            section = section.setdefault(part, {})
        section[leaf] = derived._asdict()
    try:
        load_gpu(model)
    except WarpsimError as error:
        raise WarpsimError(f"the measurements give no valid model; was the GPU busy?\n{error}") from None
    return _yaml(model)


def _yaml(model: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.sort_base_mapping_type_on_output = 200, False  # type: ignore[assignment]
    yaml.dump(model, text)
    return text.getvalue()
