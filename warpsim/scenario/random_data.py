"""The operands that the user doesn't supply, drawn from the scenario's seed and distribution."""

import numpy as np

from warpsim.isa.formats import S8, U8, Format
from warpsim.scenario.broadcasts import BROADCASTS
from warpsim.scenario.conversion import integer_range
from warpsim.scenario.operands import NAMES
from warpsim.scenario.schema import Data

CHUNK = 1 << 20


def generated(data: Data, name: str, shape: tuple[int, ...], to: Format) -> np.ndarray:
    """Scales are 2 to the power of a uniform number, which is whole if the data are integers."""
    random = np.random.default_rng([data.seed, (NAMES + BROADCASTS).index(name)])
    if not name.startswith("scale") or data.distribution == "ones":
        return drawn(random, data.distribution, shape, to)
    exponents = random.uniform(-1, 1, shape)
    return np.exp2(exponents.round() if data.distribution == "integers" else exponents).astype(to.dtype)


def drawn(random: np.random.Generator, distribution: str, shape: tuple[int, ...], to: Format) -> np.ndarray:
    array = np.empty(shape, to.dtype)
    flat = array.reshape(-1)
    for start in range(0, flat.size, CHUNK):
        flat[start : start + CHUNK] = _draw(random, distribution, min(CHUNK, flat.size - start), to)
    return array


def _draw(random: np.random.Generator, distribution: str, count: int, to: Format) -> np.ndarray:
    if distribution == "ones":
        return np.ones(count)
    byte = U8 if to.dtype.kind == "u" else S8
    lowest, highest = integer_range(to if to.bits <= 8 and not to.is_float else byte)
    if distribution == "integers":
        return random.integers(max(lowest, -3), min(highest, 3) + 1, count).astype(np.float32)
    if not to.is_float:
        return random.integers(lowest, highest + 1, count)
    return random.standard_normal(count) if distribution == "normal" else random.uniform(-1, 1, count)
