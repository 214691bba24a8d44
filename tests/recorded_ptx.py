"""The PTX kernels recorded on an H100. See data/README.md."""

import functools
import io
import zipfile

import numpy as np

import warpsim
from tests.recorded import DATA, DTYPES, digest, json_lines, matrix

SCALARS = {"s32": np.int32, "u32": np.uint32, "u64": np.uint64, "f32": np.float32}


@functools.cache
def cases(kind):
    """`values` has one small case for each kernel, and `timing` two large ones."""
    return [case for case in json_lines(DATA / "ptx" / "cases.jsonl") if case["kind"] == kind]


def small_case(kernel):
    return next(case for case in cases("values") if case["ptx"] == f"{kernel}.ptx")


def member(name):
    with zipfile.ZipFile(DATA / "ptx" / "kernels.zip") as archive:
        return archive.read(name)


def arguments(case):
    def argument(arg):
        if "value" in arg:
            return SCALARS[arg["type"]](arg["value"])
        shape = tuple(arg["shape"])
        return matrix(arg["seed"], shape, arg["type"]) if "seed" in arg else np.zeros(shape, DTYPES[arg["type"]])

    return list(map(argument, case["args"]))


def launch(case, args=None, text=None, **options):
    given = {key: case[key] for key in ("shared_bytes", "entry", "registers")} | options
    return warpsim.launch(text or member(case["ptx"]), case["grid"], case["block"], args or arguments(case), **given)


def predict(case, timing="detailed"):
    """The `Result`, whose `cycles` and `seconds` are to be set beside the case's."""
    return launch(case, values=None, timing=timing)


def matches(case, args):
    """Bit for bit, or within the case's tolerance where float atomics leave the bits open."""
    if "sha256" in case:
        return all(digest(args[int(number)]) == expected for number, expected in case["sha256"].items())
    outputs = np.load(io.BytesIO(member(case["expected"]))).items()
    return all(np.allclose(args[int(n)].astype(float), output, case["rtol"], case["atol"]) for n, output in outputs)
