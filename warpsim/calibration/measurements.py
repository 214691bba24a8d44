"""What the microbenchmarks print, and the JSON file that keeps it."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from warpsim.errors import WarpsimError

FORMAT = 1
MAX_FILE_BYTES = 1 << 20

Measurement = FiniteFloat | Annotated[list[FiniteFloat], Field(min_length=1)] | str
Measurements = dict[str, Measurement]
"""By a dotted name that ends in the unit."""


class _File(BaseModel):
    model_config = ConfigDict(strict=True)

    format: Literal[1]
    measurements: Measurements


def to_json(measurements: Measurements) -> str:
    """One measurement a line, so that two runs can be compared with diff."""
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in measurements.items())
    return f'{{"format": {FORMAT}, "measurements": {{\n{lines}\n}}}}\n'


def read_measurements(path: Path) -> Measurements:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES} bytes")
        return _File.model_validate(json.loads(text)).measurements
    except OSError as error:
        raise WarpsimError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        mistake = error.errors()[0]
        cause = ": ".join([*map(str, mistake["loc"][:2]), mistake["msg"]])
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise WarpsimError(f"{path} is not a file of measurements that this warpsim can read: {cause}")
