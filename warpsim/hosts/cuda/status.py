"""What a call returns. `client/errors.tsv` has each code's names and words."""

import csv
from enum import IntEnum
from typing import NamedTuple, TypeVar

from warpsim.errors import WarpsimError
from warpsim.hosts.cuda.symbols import CLIENT


class Status(IntEnum):
    """cudaError_t and CUresult share their numbers. These have the former's names."""

    SUCCESS = 0
    INVALID_VALUE = 1
    MEMORY_ALLOCATION = 2
    INITIALIZATION_ERROR = 3
    INVALID_CONFIGURATION = 9
    INVALID_PITCH_VALUE = 12
    INVALID_SYMBOL = 13
    INVALID_MEMCPY_DIRECTION = 21
    DEVICES_UNAVAILABLE = 46
    INVALID_DEVICE_FUNCTION = 98
    INVALID_DEVICE = 101
    INVALID_KERNEL_IMAGE = 200
    DEVICE_UNINITIALIZED = 201
    UNSUPPORTED_LIMIT = 215
    PEER_ACCESS_UNSUPPORTED = 217
    INVALID_PTX = 218
    FILE_NOT_FOUND = 301
    OPERATING_SYSTEM = 304
    INVALID_RESOURCE_HANDLE = 400
    ILLEGAL_STATE = 401
    SYMBOL_NOT_FOUND = 500
    NOT_READY = 600
    ILLEGAL_ADDRESS = 700
    LAUNCH_OUT_OF_RESOURCES = 701
    PEER_ACCESS_NOT_ENABLED = 705
    ASSERT = 710
    HOST_MEMORY_ALREADY_REGISTERED = 712
    HOST_MEMORY_NOT_REGISTERED = 713
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILURE = 719
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    NOT_SUPPORTED = 801
    STREAM_CAPTURE_UNSUPPORTED = 900
    STREAM_CAPTURE_INVALIDATED = 901
    STREAM_CAPTURE_MERGE = 902
    STREAM_CAPTURE_UNMATCHED = 903
    STREAM_CAPTURE_UNJOINED = 904
    STREAM_CAPTURE_ISOLATION = 905
    STREAM_CAPTURE_IMPLICIT = 906
    CAPTURED_EVENT = 907
    STREAM_CAPTURE_WRONG_THREAD = 908
    GRAPH_EXEC_UPDATE_FAILURE = 910
    INVALID_CLUSTER_SIZE = 912


RUNTIME_ONLY = (
    Status.INVALID_CONFIGURATION,
    Status.INVALID_PITCH_VALUE,
    Status.INVALID_SYMBOL,
    Status.INVALID_MEMCPY_DIRECTION,
    Status.INVALID_DEVICE_FUNCTION,
)
"""The driver calls each of these an invalid value."""


class Names(NamedTuple):
    """An error code's name in each library, which is empty where the library lacks it, and its description."""

    runtime: str
    driver: str
    words: str


_ROWS = csv.reader((CLIENT / "errors.tsv").read_text(encoding="utf-8").splitlines()[1:], delimiter="\t")
ERRORS = {int(code): Names(*names) for code, *names in _ROWS}


class CudaError(Exception):
    """The program gets this error, as it would from a GPU, and goes on. The report gives `why`."""

    def __init__(self, status: Status, why: str = "") -> None:
        self.status, self.why = status, why


class UnsupportedError(WarpsimError):
    """A GPU would do this and warpsim can't, so the program is stopped. The message says what to do."""


T = TypeVar("T")


def required(found: T | None, status: Status) -> T:
    """Fails the call with `status` if nothing was found."""
    if found is None:
        raise CudaError(status)
    return found


def require(holds: object, status: Status = Status.INVALID_VALUE, why: str = "") -> None:
    if not holds:
        raise CudaError(status, why)
