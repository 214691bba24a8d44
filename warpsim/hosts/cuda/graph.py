"""CUDA graphs. A launch runs the nodes one at a time, in the order in which they were added where the edges allow."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from warpsim.hosts.cuda.address_space import AddressSpace
from warpsim.hosts.cuda.handles import Handle
from warpsim.hosts.cuda.operations import NodeType, Operation
from warpsim.hosts.cuda.status import Status, require
from warpsim.hosts.cuda.work import Work


@dataclass(eq=False)
class Node(Handle):
    if_invalid = Status.INVALID_VALUE
    graph: "Graph"
    operation: Operation
    dependencies: list["Node"]
    enabled: bool = True


@dataclass(eq=False)
class Graph(Handle):
    if_invalid = Status.INVALID_VALUE
    nodes: list[Node] = field(default_factory=list)
    conditions: dict[int, int] = field(default_factory=dict)
    """The address of each word that a launch starts by setting, and its value."""
    copies: dict[Node, Node] = field(default_factory=dict)
    """In a clone, the node that stands for each of the original's."""

    def add(self, operation: Operation, dependencies: Iterable[Node]) -> Node:
        node = Node(self, operation, list(dependencies))
        require(all(other.graph is self for other in node.dependencies))
        require(len(set(node.dependencies)) == len(node.dependencies))
        self.nodes.append(node)
        return node

    @property
    def edges(self) -> list[tuple[Node, Node]]:
        return [(earlier, node) for node in self.nodes for earlier in node.dependencies]

    def clone(self) -> "Graph":
        clone = Graph(conditions=dict(self.conditions))
        copies = {node: clone.add(node.operation, []) for node in self.nodes}
        for node, copy in copies.items():
            copy.dependencies = [copies[earlier] for earlier in node.dependencies]
            copy.enabled = node.enabled
            if isinstance(nested := node.operation, Nested):
                copy.operation = replace(nested, graphs=[graph.clone() for graph in nested.graphs])
                clone.copies |= {key: value for graph in copy.operation.graphs for key, value in graph.copies.items()}
        clone.copies |= copies
        return clone

    def copy_of(self, original: Node) -> Node:
        require(original in self.copies)
        return self.copies[original]

    def take_operations(self, other: "Graph") -> None:
        """Takes each node's operation from a graph of the same shape."""
        for node, twin in zip(self.all_nodes(), other.all_nodes(), strict=True):
            if isinstance(nested := node.operation, Nested):
                node.operation = replace(twin.operation, graphs=nested.graphs)  # type: ignore[type-var]
            else:
                node.operation = twin.operation
        self.conditions = dict(other.conditions)

    def in_order(self) -> list[Node]:
        """A topological order, with ties going to the earlier node. A cycle fails the call."""
        awaited = [len(node.dependencies) for node in self.nodes]
        followers: dict[Node, list[int]] = {node: [] for node in self.nodes}
        for number, node in enumerate(self.nodes):
            for earlier in node.dependencies:
                followers[earlier].append(number)
        ready = [number for number, count in enumerate(awaited) if not count]
        order = []
        while ready:
            order.append(self.nodes[heapq.heappop(ready)])
            for number in followers[order[-1]]:
                awaited[number] -= 1
                if not awaited[number]:
                    heapq.heappush(ready, number)
        require(len(order) == len(self.nodes))
        return order

    def all_nodes(self) -> Iterator[Node]:
        """Its nodes in order, each followed by those of the graphs inside it."""
        for node in self.in_order():
            yield node
            if isinstance(node.operation, Nested):
                for graph in node.operation.graphs:
                    yield from graph.all_nodes()

    def steps(self, memory: AddressSpace) -> Iterator[Operation]:
        for address, value in self.conditions.items():
            memory.write(address, np.array([value], np.uint32).view(np.uint8))
        for node in self.in_order():
            yield from node.operation.steps(memory) if node.enabled else ()


@dataclass(eq=False)
class Executable(Handle):
    """An instantiated graph, with a clone of its own."""

    if_invalid = Status.INVALID_VALUE
    graph: Graph
    flags: int
    latest: Work | None = None
    """Its launches never overlap."""


@dataclass(frozen=True)
class Nested(Operation):
    """Runs a graph."""

    node_type = NodeType.GRAPH
    graphs: list[Graph]

    def steps(self, memory: AddressSpace) -> Iterator[Operation]:
        return self.graphs[0].steps(memory)


class Condition(IntEnum):
    IF = 0
    WHILE = 1
    SWITCH = 2


@dataclass(frozen=True)
class Conditional(Nested):
    node_type = NodeType.CONDITIONAL
    condition: Condition
    address: int
    """The address of the word that kernels set, which is also its handle."""

    def steps(self, memory: AddressSpace) -> Iterator[Operation]:
        word = memory.view(self.address, 4)
        assert word is not None
        value = word.view(np.uint32)
        if self.condition == Condition.WHILE:
            while value[0]:
                yield from self.graphs[0].steps(memory)
        elif (chosen := int(value[0]) if self.condition == Condition.SWITCH else int(not value[0])) < len(self.graphs):
            yield from self.graphs[chosen].steps(memory)
