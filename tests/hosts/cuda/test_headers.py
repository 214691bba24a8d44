"""Our structs, numbers and signatures, against CUDA's own headers."""

import csv
import ctypes
import re
import subprocess

import pytest

from tests.hosts.cuda.running import needs_nvcc
from warpsim.hardware.catalogue import load_gpu
from warpsim.hosts.cuda import abi, calls  # noqa: F401
from warpsim.hosts.cuda.address_space import Kind
from warpsim.hosts.cuda.calls.functions import FIELDS
from warpsim.hosts.cuda.operations import NodeType
from warpsim.hosts.cuda.properties import properties_of
from warpsim.hosts.cuda.signatures import DRIVER, SIGNATURES
from warpsim.hosts.cuda.status import Status
from warpsim.hosts.cuda.streams import CaptureMode
from warpsim.hosts.cuda.symbols import CLIENT, SYMBOLS
from warpsim.ptx.sources import find_nvcc

START = """
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cstddef>
#include <initializer_list>
// We may leave parameters off the end.
template <class R, class... A> constexpr bool takes(R (*)(A...), std::initializer_list<size_t> ours) {
  size_t theirs[] = {(sizeof(A) < 4 ? 4 : sizeof(A))..., 0}, n = 0;
  for (size_t size : ours) if (n == sizeof...(A) || theirs[n++] != size) return false;
  return true;
}
"""
IN_C = ("cuGetExportTable", "cuOccupancyMaxPotentialBlockSize")


def rows():
    with (CLIENT / "errors.tsv").open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


def camel(name):
    return name.title().replace("_", "")


def test_every_status_has_its_words_and_every_call_its_symbol():
    names = {int(row["code"]): row["runtime_name"] for row in rows()}
    assert [status for status in Status if status and names[status] != f"cudaError{camel(status.name)}"] == []
    assert {name for _, name in SIGNATURES} <= set(SYMBOLS)


def test_no_attribute_has_two_properties():
    numbers = re.findall(r"\d+", str([each.attribute for each in properties_of(load_gpu("h100")).values()]))
    assert len(set(numbers)) == len(numbers)


def claims(runtime, declared):
    for row in rows():
        yield from (f"{name} == {row['code']}" for name in (row["runtime_name"], row["driver_name"]) if name)
    for prefix, kind in ("cudaGraphNodeType", NodeType), ("cudaStreamCaptureMode", CaptureMode):
        yield from (f"{prefix}{camel(each.name)} == {each.value}" for each in kind)
    yield f"cudaMemoryTypeHost == {Kind.PINNED:d} && cudaMemoryTypeManaged == {Kind.MANAGED:d}"
    yield f"cudaFuncAttributeRequiredClusterWidth == {FIELDS.index('requiredClusterWidth')}"
    structs = {kind.__name__: kind for kind in abi.Struct.__subclasses__() if kind.__module__ == abi.__name__}
    if (older := structs.pop("cudaDeviceProp_12")) and runtime == 12:
        structs["cudaDeviceProp"] = older
    for name, kind in structs.items():
        yield f"sizeof({name}) >= {ctypes.sizeof(kind)}"
        for field, _ in [pair for pair in kind._fields_ if pair[0] != "rest"]:
            ours = getattr(kind, field)
            yield f"offsetof({name}, {field}) == {ours.offset} && sizeof({name}::{field}) == {ours.size}"
    for (library, name), signature in SIGNATURES.items():
        if library in (DRIVER, runtime) and name in declared and name not in IN_C:
            yield f"takes({name}, {{{', '.join(str(ctypes.sizeof(kind)) for kind in signature.c_types.values())}}})"


@needs_nvcc
def test_the_headers_agree(tmp_path):
    def nvcc(text, *flags):
        (tmp_path / "claims.cpp").write_text(text)
        command = [find_nvcc(), "-std=c++17", "-w", *flags, "claims.cpp"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    expanded = nvcc(START + "version CUDART_VERSION", "-E").stdout
    runtime, declared = int(expanded.split()[-1]) // 1000, set(re.findall(r"\b(cu\w+)\s*\(", expanded))
    if runtime < 12:
        pytest.skip("needs CUDA 12 or 13")
    checks = [f'static_assert({claim}, "{claim}");' for claim in claims(runtime, declared)]

    assert len(checks) > 700
    assert re.findall("error.*", nvcc(START + "\n".join(checks), "-c").stderr) == []
