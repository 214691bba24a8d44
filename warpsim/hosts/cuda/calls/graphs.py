"""Whole graphs: their edges, their clones, and instantiating, updating and launching them."""

from enum import IntEnum
from typing import Annotated

from warpsim.hosts.cuda.abi import EDGE_DATA_BYTES, cudaGraphExecUpdateResultInfo, cudaGraphInstantiateParams
from warpsim.hosts.cuda.address_space import Kind
from warpsim.hosts.cuda.graph import Executable, Graph, Nested, Node
from warpsim.hosts.cuda.handles import Handle
from warpsim.hosts.cuda.operations import KernelLaunch
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import HandlePtr, Pointer, Ref, Size, SizePtr, Unsigned, serves
from warpsim.hosts.cuda.status import CudaError, Status, require
from warpsim.hosts.cuda.streams import Record, Stream, Wait

_ASSIGN_DEFAULT = 1


class Update(IntEnum):
    SUCCESS = 0
    TOPOLOGY_CHANGED = 2
    NODE_TYPE_CHANGED = 3


@serves("cudaGraphCreate cuGraphCreate")
def create(thread: Thread, out: HandlePtr, flags: Unsigned) -> None:
    require(not flags)
    out.set(Graph())


@serves("cudaGraphDestroy cuGraphDestroy")
def destroy(thread: Thread, graph: Graph) -> None:
    thread.process.handles.remove(graph, *graph.nodes)


@serves("cudaGraphClone cuGraphClone")
def clone(thread: Thread, out: HandlePtr, graph: Graph) -> None:
    out.set(graph.clone())


@serves("cudaGraphNodeFindInClone cuGraphNodeFindInClone")
def find_in_clone(thread: Thread, out: HandlePtr, node: Node, clone: Graph) -> None:
    out.set(clone.copy_of(node))


@serves("cudaGraphDestroyNode cuGraphDestroyNode")
def destroy_node(thread: Thread, node: Node) -> None:
    node.graph.nodes.remove(node)
    for other in node.graph.nodes:
        other.dependencies = [earlier for earlier in other.dependencies if earlier is not node]
    thread.process.handles.remove(node)


def _list(thread: Thread, count: Ref, edges: int, *columns: tuple[Ref, list[Node]]) -> None:
    """Without arrays, the program learns only how long they must be."""
    length = len(columns[0][1])
    if any(out for out, _ in columns):
        room = count.get()
        for out, nodes in columns:
            padded: list[Handle | int] = [*nodes, *[0] * room]
            out.set(*padded[:room])
        length = min(length, room)
        thread.host.write(edges, bytes(EDGE_DATA_BYTES * length if edges else 0))
    count.set(length)


@serves("cudaGraphGetNodes cuGraphGetNodes")
def get_nodes(thread: Thread, graph: Graph, nodes: HandlePtr, count: SizePtr) -> None:
    _list(thread, count, 0, (nodes, graph.nodes))


@serves("cudaGraphGetRootNodes cuGraphGetRootNodes")
def get_roots(thread: Thread, graph: Graph, nodes: HandlePtr, count: SizePtr) -> None:
    _list(thread, count, 0, (nodes, [node for node in graph.nodes if not node.dependencies]))


@serves("cudaGraphGetEdges@13 cudaGraphGetEdges_v2@12 cuGraphGetEdges_v2")
@serves("cudaGraphGetEdges@12 cuGraphGetEdges", data=0)
def get_edges(thread: Thread, graph: Graph, starts: HandlePtr, ends: HandlePtr, data: Pointer, count: SizePtr) -> None:
    _list(thread, count, data, (starts, [start for start, _ in graph.edges]), (ends, [end for _, end in graph.edges]))


@serves("cudaGraphNodeGetDependencies@13 cudaGraphNodeGetDependencies_v2@12 cuGraphNodeGetDependencies_v2")
@serves("cudaGraphNodeGetDependencies@12 cuGraphNodeGetDependencies", data=0)
def get_dependencies(thread: Thread, node: Node, nodes: HandlePtr, data: Pointer, count: SizePtr) -> None:
    _list(thread, count, data, (nodes, node.dependencies))


@serves("cudaGraphNodeGetDependentNodes@13 cudaGraphNodeGetDependentNodes_v2@12 cuGraphNodeGetDependentNodes_v2")
@serves("cudaGraphNodeGetDependentNodes@12 cuGraphNodeGetDependentNodes", data=0)
def get_dependents(thread: Thread, node: Node, nodes: HandlePtr, data: Pointer, count: SizePtr) -> None:
    _list(thread, count, data, (nodes, [end for start, end in node.graph.edges if start is node]))


@serves("cudaGraphAddDependencies@13 cudaGraphAddDependencies_v2@12 cuGraphAddDependencies_v2")
@serves("cudaGraphAddDependencies@12 cuGraphAddDependencies", data=0)
def add_edges(thread: Thread, graph: Graph, starts: HandlePtr, ends: HandlePtr, data: Pointer, count: Size) -> None:
    for start, end in zip(starts.find_all(Node, count), ends.find_all(Node, count), strict=True):
        require(start.graph is end.graph is graph and start is not end and start not in end.dependencies)
        end.dependencies.append(start)


@serves("cudaGraphRemoveDependencies@13 cudaGraphRemoveDependencies_v2@12 cuGraphRemoveDependencies_v2")
@serves("cudaGraphRemoveDependencies@12 cuGraphRemoveDependencies", data=0)
def remove_edges(thread: Thread, graph: Graph, starts: HandlePtr, ends: HandlePtr, data: Pointer, count: Size) -> None:
    for start, end in zip(starts.find_all(Node, count), ends.find_all(Node, count), strict=True):
        require(end.graph is graph and start in end.dependencies)
        end.dependencies.remove(start)


@serves("cudaGraphConditionalHandleCreate", context=0)
@serves("cuGraphConditionalHandleCreate")
def create_condition(
    thread: Thread, out: HandlePtr, graph: Graph, context: Pointer, value: Unsigned, flags: Unsigned
) -> None:
    word = thread.memory.allocate(Kind.DEVICE, 4, "a graph's condition").address
    thread.memory.memory.mark_written(word, 4)
    if flags & _ASSIGN_DEFAULT:
        graph.conditions[word] = value
    out.set(word)


@serves("cudaGraphDebugDotPrint cuGraphDebugDotPrint")
def draw(thread: Thread, graph: Graph, path: str) -> None:
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    lines = []
    for node, number in numbers.items():
        does = node.operation
        lines.append(
            f'{number} [label="{does.function.name if isinstance(does, KernelLaunch) else does.node_type.name}"];'
        )
    lines += (f"{numbers[start]} -> {numbers[end]};" for start, end in graph.edges)
    try:
        thread.process.path(path).write_text("\n".join(["digraph dot {", *lines, "}\n"]), encoding="utf-8")
    except OSError:
        raise CudaError(Status.OPERATING_SYSTEM) from None


@serves("cudaGraphInstantiate cudaGraphInstantiateWithFlags cuGraphInstantiateWithFlags")
def instantiate(thread: Thread, out: HandlePtr, graph: Graph, flags: Size) -> None:
    graph.in_order()  # refuses a cycle
    out.set(Executable(graph.clone(), flags))


@serves("cudaGraphInstantiateWithParams cuGraphInstantiateWithParams")
def instantiate_with(
    thread: Thread, out: HandlePtr, graph: Graph, given: Annotated[Ref, cudaGraphInstantiateParams]
) -> None:
    asked = given.get()
    instantiate(thread, out, graph, asked.flags)
    given.set(cudaGraphInstantiateParams(asked.flags, asked.uploadStream))


@serves("cudaGraphExecGetFlags cuGraphExecGetFlags")
def get_flags(thread: Thread, executable: Executable, flags: SizePtr) -> None:
    flags.set(executable.flags)


@serves("cudaGraphExecDestroy cuGraphExecDestroy")
def destroy_executable(thread: Thread, executable: Executable) -> None:
    thread.process.handles.remove(executable)


def _difference(old: list[Node], new: list[Node]) -> tuple[Update, Node | None]:
    """Nodes pair off in the order in which they run."""
    if len(old) != len(new):
        return Update.TOPOLOGY_CHANGED, None
    twins = dict(zip(old, new, strict=True))
    for before, after in twins.items():
        if [twins[earlier] for earlier in before.dependencies] != after.dependencies:
            return Update.TOPOLOGY_CHANGED, after
        if before.operation.node_type != after.operation.node_type:
            return Update.NODE_TYPE_CHANGED, after
    return Update.SUCCESS, None


@serves("cudaGraphExecUpdate cuGraphExecUpdate_v2")
def update(
    thread: Thread, executable: Executable, graph: Graph, out: Annotated[Ref, cudaGraphExecUpdateResultInfo]
) -> None:
    old, new = list(executable.graph.all_nodes()), list(graph.all_nodes())
    result, node = _difference(old, new)
    out.offer(cudaGraphExecUpdateResultInfo(result, thread.process.handles.number_of(node) if node else 0))
    require(result == Update.SUCCESS, Status.GRAPH_EXEC_UPDATE_FAILURE)
    executable.graph.take_operations(graph)


@serves("cudaGraphUpload cuGraphUpload")
def upload(thread: Thread, executable: Executable, stream: Stream) -> None:
    """There is nothing to prepare."""


@serves("cudaGraphLaunch cuGraphLaunch")
def launch(thread: Thread, executable: Executable, stream: Stream) -> None:
    """It runs a clone, which later updates can't change while it waits its turn."""
    operations = [node.operation for node in executable.graph.all_nodes()]
    awaited = [operation.event.work for operation in operations if isinstance(operation, Wait)]
    if work := thread.submit(stream, Nested([executable.graph.clone()]), executable.latest, *awaited):
        executable.latest = work
        for operation in operations:
            if isinstance(operation, Record):
                operation.event.work, operation.event.captured = work, None
