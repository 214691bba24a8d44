"""Reading a node back, and its switches and attributes."""

from typing import Annotated, TypeVar

from warpsim.hosts.cuda import abi
from warpsim.hosts.cuda.calls.launches import checked_launch, with_attribute
from warpsim.hosts.cuda.graph import Executable, Nested, Node
from warpsim.hosts.cuda.operations import Allocate, Copy, Fill, Free, HostCall, KernelLaunch, NodeType, Operation
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import (
    HandlePtr,
    Int,
    IntPtr,
    Pointer,
    PointerPtr,
    Ref,
    Unsigned,
    UnsignedPtr,
    serves,
)
from warpsim.hosts.cuda.status import require
from warpsim.hosts.cuda.streams import Record, Wait

Done = TypeVar("Done", bound=Operation)


def _operation(node: Node, kind: type[Done]) -> Done:
    require(type(node.operation) is kind)
    assert isinstance(node.operation, kind)
    return node.operation


@serves("cudaGraphNodeGetType cuGraphNodeGetType")
def get_type(thread: Thread, node: Node, out: IntPtr) -> None:
    out.set(node.operation.node_type)


@serves("cudaGraphKernelNodeGetParams cuGraphKernelNodeGetParams_v2")
def get_kernel(thread: Thread, node: Node, out: Annotated[Ref, abi.cudaKernelNodeParams]) -> None:
    launch = _operation(node, KernelLaunch)
    start, shape = thread.memory.publish(launch.parameters), launch.shape
    pointers = [start + offset for offset, _ in launch.function.parameters]
    arguments = thread.memory.publish_pointers(pointers)
    function = thread.process.handles.number_of(launch.function)
    out.set(abi.cudaKernelNodeParams(function, shape.grid, shape.block, shape.shared_bytes, arguments))


@serves("cudaGraphMemcpyNodeGetParams")
def get_copy(thread: Thread, node: Node, out: Annotated[Ref, abi.cudaMemcpy3DParms]) -> None:
    copy = _operation(node, Copy)
    to, source = ((rows.address, rows.pitch, copy.box.width, rows.layer_rows or 1) for rows in (copy.to, copy.source))
    out.set(abi.cudaMemcpy3DParms(srcPtr=source, dstPtr=to, extent=tuple(copy.box), kind=copy.direction))


@serves("cudaGraphMemsetNodeGetParams cuGraphMemsetNodeGetParams")
def get_fill(thread: Thread, node: Node, out: Annotated[Ref, abi.cudaMemsetParams]) -> None:
    fill = _operation(node, Fill)
    value, size = int.from_bytes(fill.element, "little"), len(fill.element)
    out.set(abi.cudaMemsetParams(fill.to.address, fill.to.pitch, value, size, fill.box.width // size, fill.box.height))


@serves("cudaGraphHostNodeGetParams cuGraphHostNodeGetParams")
def get_host_call(thread: Thread, node: Node, out: Annotated[Ref, abi.cudaHostNodeParams]) -> None:
    call = _operation(node, HostCall)
    out.set(abi.cudaHostNodeParams(call.function, call.argument))


@serves("cudaGraphChildGraphNodeGetGraph cuGraphChildGraphNodeGetGraph")
def get_child(thread: Thread, node: Node, out: HandlePtr) -> None:
    out.set(_operation(node, Nested).graphs[0])


@serves("cudaGraphEventRecordNodeGetEvent cuGraphEventRecordNodeGetEvent")
def get_recorded(thread: Thread, node: Node, out: HandlePtr) -> None:
    out.set(_operation(node, Record).event)


@serves("cudaGraphEventWaitNodeGetEvent cuGraphEventWaitNodeGetEvent")
def get_awaited(thread: Thread, node: Node, out: HandlePtr) -> None:
    out.set(_operation(node, Wait).event)


@serves("cudaGraphMemAllocNodeGetParams cuGraphMemAllocNodeGetParams")
def get_allocated(thread: Thread, node: Node, out: Annotated[Ref, abi.cudaMemAllocNodeParams]) -> None:
    allocation = _operation(node, Allocate).allocation
    out.set(abi.cudaMemAllocNodeParams(bytesize=allocation.size, dptr=allocation.address))


@serves("cudaGraphMemFreeNodeGetParams cuGraphMemFreeNodeGetParams")
def get_freed(thread: Thread, node: Node, out: PointerPtr) -> None:
    out.set(_operation(node, Free).allocation.address)


@serves("cudaGraphKernelNodeSetAttribute cuGraphKernelNodeSetAttribute")
def set_attribute(thread: Thread, node: Node, attribute: Int, value: Pointer) -> None:
    launch = _operation(node, KernelLaunch)
    shape = with_attribute(thread, launch.shape, attribute, value)
    node.operation = checked_launch(thread, launch.function, shape, launch.parameters)


@serves("cudaGraphNodeSetEnabled cuGraphNodeSetEnabled")
def set_enabled(thread: Thread, executable: Executable, node: Node, enabled: Unsigned) -> None:
    require(node.operation.node_type in (NodeType.KERNEL, NodeType.MEMCPY, NodeType.MEMSET))
    executable.graph.copy_of(node).enabled = bool(enabled)


@serves("cudaGraphNodeGetEnabled cuGraphNodeGetEnabled")
def get_enabled(thread: Thread, executable: Executable, node: Node, enabled: UnsignedPtr) -> None:
    enabled.set(executable.graph.copy_of(node).enabled)
