"""A graph's nodes. Each kind has one function that makes its operation, which serves to add one and to change one."""

import ctypes
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from warpsim.hosts.cuda import abi, transfers
from warpsim.hosts.cuda.address_space import Kind
from warpsim.hosts.cuda.calls.launches import checked_launch, packed_parameters
from warpsim.hosts.cuda.calls.memory import allocation_at
from warpsim.hosts.cuda.calls.pools import allocation_for_graph
from warpsim.hosts.cuda.graph import Condition, Conditional, Executable, Graph, Nested, Node
from warpsim.hosts.cuda.modules import Function
from warpsim.hosts.cuda.operations import Allocate, Free, HostCall, KernelLaunch, NodeType, Operation, Shape
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import HandlePtr, Int, Pointer, Ref, Size, serves
from warpsim.hosts.cuda.status import UnsupportedError, require
from warpsim.hosts.cuda.streams import Event, Record, Wait

Maker = Callable[..., Operation]
_UNION_OFFSET = _COPY_OFFSET = 16
"""Where the union starts in cudaGraphNodeParams, and where a copy's parameters start within that union."""


def _add(thread: Thread, out: HandlePtr, graph: Graph, nodes: HandlePtr, count: Size, operation: Operation) -> None:
    require(out)
    out.set(graph.add(operation, nodes.find_all(Node, count)))


def _set(thread: Thread, node: Node, operation: Operation) -> None:
    """A kernel keeps its attributes."""
    require((before := node.operation).node_type == operation.node_type)
    if isinstance(before, KernelLaunch) and isinstance(operation, KernelLaunch):
        shape = operation.shape._replace(cluster=before.shape.cluster, cooperative=before.shape.cooperative)
        operation = checked_launch(thread, operation.function, shape, operation.parameters)
    node.operation = operation


def _set_in(thread: Thread, executable: Executable, node: Node, operation: Operation) -> None:
    _set(thread, executable.graph.copy_of(node), operation)


def _joined(use: Callable[..., None], make: Maker) -> Callable[..., None]:
    """A call whose first parameters are those of `use`, and whose others make the operation that it takes last."""
    leading = list(inspect.signature(use).parameters.values())[:-1]

    def call(thread: Thread, *arguments: Any) -> None:
        use(thread, *arguments[: len(leading) - 1], make(thread, *arguments[len(leading) - 1 :]))

    rest = [each.replace(name=f"its_{each.name}") for each in inspect.signature(make).parameters.values()][1:]
    call.__signature__ = inspect.Signature([*leading, *rest])  # type: ignore[attr-defined]
    return call


def node_kind(
    kind: str, form: str = "", setter: str | None = "SetParams", apis: str = "cuda cu"
) -> Callable[[Maker], Maker]:
    """Serves cudaGraphAdd{kind}Node{form}, cudaGraph{kind}Node{setter}{form} and its twin for an executable."""

    def declare(make: Maker) -> Maker:
        for api in apis.split():
            serves(f"{api}GraphAdd{kind}Node{form}")(_joined(_add, make))
            if setter:
                serves(f"{api}GraphExec{kind}Node{setter}{form}")(_joined(_set_in, make))
            if setter and kind != "ChildGraph":
                serves(f"{api}Graph{kind}Node{setter}{form}")(_joined(_set, make))
        return make

    return declare


@node_kind("Kernel", apis="cuda")
def kernel(thread: Thread, given: abi.cudaKernelNodeParams) -> Operation:
    shape = Shape(given.gridDim.sides, given.blockDim.sides, given.sharedMemBytes)
    function = thread.find(Function, given.func)
    return checked_launch(thread, function, shape, packed_parameters(thread, function, given.kernelParams, given.extra))


@node_kind("Kernel", "_v2", apis="cu")
def driver_kernel(thread: Thread, address: Pointer) -> Operation:
    """A CUkernel follows the parameters, for when they have no function."""
    given = thread.host.value(address, abi.cudaKernelNodeParams)
    given.func = given.func or thread.host.value(address + ctypes.sizeof(given), ctypes.c_uint64)
    return kernel(thread, given)


@node_kind("Memcpy", apis="cuda")
def copy(thread: Thread, given: abi.cudaMemcpy3DParms) -> Operation:
    return transfers.runtime_copy(thread, given)


@node_kind("Memcpy", apis="cu")
def driver_copy(thread: Thread, given: abi.CUDA_MEMCPY3D) -> Operation:
    return transfers.driver_copy(thread, given)


@node_kind("Memcpy", "1D", apis="cuda")
def linear_copy(thread: Thread, to: Pointer, source: Pointer, size: Size, direction: Int) -> Operation:
    return transfers.linear_copy(thread, to, source, size, direction)


@node_kind("Memcpy", "ToSymbol", apis="cuda")
def copy_to_symbol(
    thread: Thread, symbol: Pointer, source: Pointer, size: Size, offset: Size, direction: Int
) -> Operation:
    return transfers.copy_to_symbol(thread, symbol, source, size, offset, direction)


@node_kind("Memcpy", "FromSymbol", apis="cuda")
def copy_from_symbol(
    thread: Thread, to: Pointer, symbol: Pointer, size: Size, offset: Size, direction: Int
) -> Operation:
    return transfers.copy_from_symbol(thread, to, symbol, size, offset, direction)


@node_kind("Memset")
def fill(thread: Thread, given: abi.cudaMemsetParams) -> Operation:
    return transfers.node_fill(thread, given)


@node_kind("Host")
def host_call(thread: Thread, given: abi.cudaHostNodeParams) -> Operation:
    require(given.fn)
    return HostCall(given.fn, given.userData)


@node_kind("ChildGraph")
def child(thread: Thread, graph: Graph) -> Operation:
    return Nested([graph.clone()])


@node_kind("Empty", setter=None)
def empty(thread: Thread) -> Operation:
    return Operation()


@node_kind("EventRecord", setter="SetEvent")
def record(thread: Thread, event: Event) -> Operation:
    return Record(event, thread.process.queue)


@node_kind("EventWait", setter="SetEvent")
def wait(thread: Thread, event: Event) -> Operation:
    return Wait(event)


@node_kind("MemAlloc", setter=None)
def allocate(thread: Thread, given: Annotated[Ref, abi.cudaMemAllocNodeParams]) -> Operation:
    asked = given.get()
    asked.dptr = (allocation := allocation_for_graph(thread, asked.bytesize)).address
    given.set(asked)
    return Allocate(allocation)


@node_kind("MemFree", setter=None)
def free(thread: Thread, address: Pointer) -> Operation:
    require((allocation := allocation_at(thread, address, Kind.DEVICE)).in_graph)
    return Free(allocation)


def conditional(thread: Thread, given: Ref) -> Operation:
    asked = given.get()
    require(asked.type in list(Condition) and thread.memory.find(asked.handle))
    require(1 <= asked.size <= {Condition.IF: 2, Condition.WHILE: 1}.get(asked.type, asked.size))
    graphs = [Graph() for _ in range(asked.size)]
    asked.phGraph_out = thread.memory.publish_pointers([thread.process.handles.number_of(graph) for graph in graphs])
    given.set(asked)
    return Conditional(graphs, Condition(asked.type), asked.handle)


def any_kind(thread: Thread, given: Pointer) -> Operation:
    """From a cudaGraphNodeParams."""
    kind, at = thread.host.value(given, ctypes.c_int32), given + _UNION_OFFSET
    value, first = thread.host.value, thread.host.value(at, ctypes.c_uint64)
    makers: dict[int, Callable[[], Operation]] = {
        NodeType.KERNEL: lambda: driver_kernel(thread, at),
        NodeType.MEMCPY: lambda: (
            copy(thread, value(at + _COPY_OFFSET, abi.cudaMemcpy3DParms))
            if thread.runtime
            else driver_copy(thread, value(at + _COPY_OFFSET, abi.CUDA_MEMCPY3D))
        ),
        NodeType.MEMSET: lambda: fill(thread, value(at, abi.cudaMemsetParams)),
        NodeType.HOST: lambda: host_call(thread, value(at, abi.cudaHostNodeParams)),
        NodeType.GRAPH: lambda: child(thread, thread.find(Graph, first)),
        NodeType.EMPTY: Operation,
        NodeType.WAIT_EVENT: lambda: wait(thread, thread.find(Event, first)),
        NodeType.EVENT_RECORD: lambda: record(thread, thread.find(Event, first)),
        NodeType.MEM_ALLOC: lambda: allocate(thread, Ref(thread, at, abi.cudaMemAllocNodeParams)),
        NodeType.MEM_FREE: lambda: free(thread, first),
        NodeType.CONDITIONAL: lambda: conditional(thread, Ref(thread, at, abi.cudaConditionalNodeParams)),
    }
    if kind not in makers:
        raise UnsupportedError(
            f"the program adds a graph node of type {kind}, which warpsim doesn't have: do without it"
        )
    return makers[kind]()


serves("cudaGraphNodeSetParams cuGraphNodeSetParams")(_joined(_set, any_kind))
serves("cudaGraphExecNodeSetParams cuGraphExecNodeSetParams")(_joined(_set_in, any_kind))


@serves("cudaGraphAddNode@13 cudaGraphAddNode_v2@12 cuGraphAddNode_v2")
@serves("cudaGraphAddNode@12 cuGraphAddNode", edges=0)
def add(
    thread: Thread, out: HandlePtr, graph: Graph, nodes: HandlePtr, edges: Pointer, count: Size, given: Pointer
) -> None:
    _add(thread, out, graph, nodes, count, any_kind(thread, given))
