"""CUTLASS's epilogue fragment iterators, on their own."""

from typing import Annotated, Any

from pydantic import TypeAdapter

from warpsim.kernels.universal.arguments import accumulating, as_warp_tile, validated
from warpsim.kernels.universal.cores.tensor_op import FragmentIteratorTensorOp
from warpsim.kernels.universal.cores.volta import VoltaTensorOpPolicy
from warpsim.kernels.universal.cores.wmma_fragments import FragmentIteratorWmmaTensorOp
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.scenario.spelling import one_of

_KIND = TypeAdapter[str](Annotated[str, one_of(["volta", "wmma", "tensor_op"], {"tensor_op": "mma tensorop"})])


def fragment_iterator(kind: str, *, warp: Any, element: Any, instruction: Any = None) -> FragmentIterator:
    """The iterator that takes a warp's accumulators to shared memory, exactly as CUTLASS's does, faults included.

    `kind` is "volta", "wmma" or "tensor_op", `warp` and `instruction` are shapes, and `element` is the accumulators'
    type. `gather[iteration, slot]` is the accumulator in each slot; WMMA counts whole fragments.
    """
    kind = validated(_KIND, kind, "kind")
    if kind == "volta":
        return VoltaTensorOpPolicy(warp, element).fragment_iterator()
    if kind == "wmma":
        return FragmentIteratorWmmaTensorOp(warp, element, instruction)
    atom = accumulating(kind, element, instruction)
    return FragmentIteratorTensorOp(as_warp_tile(warp, atom.shape), atom.c, atom.shape)
