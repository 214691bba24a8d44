"""How far the scheduler may run ahead of a block's own order, by the registers that there are to spare.

Only data is counted. Addresses take their share of the rest, and ptxas makes again those for which there is no room.
"""

from typing import NamedTuple

from warpsim.codegen.dependences import Dependences
from warpsim.codegen.pressure import LiveRegisters, Pressure
from warpsim.program.flow import Block

# Fitted to recorded kernels.
SPARE_REGISTERS = 10
"""Data may always take so many more than it does as written."""
DATA_SHARE = 0.5
"""Of all the registers, what data may take in any case."""
ADDRESS_REGISTERS = 4
"""What data leaves to addresses in a block that would otherwise spill."""
FEW_REGISTERS = 36
"""With no more, ptxas is holding back for occupancy, and data gets only its share of what is free."""


class Budget(NamedTuple):
    places: list[int]
    """The block's instructions, in an order that fits."""
    limits: list[int]
    """The registers that may be live until each of those has issued."""
    priorities: list[int]
    """By their places."""


def budget_for(block: Block, graph: Dependences, data: Pressure, every: Pressure, registers: int) -> Budget:
    """Where the order of writing would overfill the registers, ptxas delays loads until their results are needed."""
    written = data.through(block)
    if max(written) > registers and (tight := _tight(block, graph, data, registers)):
        return tight
    share = DATA_SHARE if registers <= FEW_REGISTERS else 1
    limits = [
        max(count + max(SPARE_REGISTERS, int(share * (registers - in_all))), int(DATA_SHARE * registers))
        for count, in_all in zip(written, every.through(block), strict=True)
    ]
    return Budget(list(range(len(block.code))), limits, graph.heights)


def _tight(block: Block, graph: Dependences, data: Pressure, registers: int) -> Budget | None:
    """None if even that order would spill."""
    budget = Budget(_on_demand(graph), [], [0] * len(block.code))
    live = LiveRegisters(block, data)
    for step, place in enumerate(budget.places):
        budget.limits.append(max(live.count, registers - ADDRESS_REGISTERS))
        budget.priorities[place] = -step
        live.issue(block.code[place])
    return budget if max(budget.limits, default=0) <= registers else None


def _on_demand(graph: Dependences) -> list[int]:
    """Each instruction that no other waits for, just after all that it needs. Longer chains go first."""
    before = [list[int]() for _ in graph.after]
    depths = [0] * len(graph.after)
    order = dict[int, None]()
    for place, after in enumerate(graph.after):
        for later in after:
            before[later].append(place)
            depths[later] = max(depths[later], depths[place] + 1)
    stack = [place for place, after in enumerate(graph.after) if not after][::-1]
    while stack:
        if missing := [place for place in before[stack[-1]] if place not in order]:
            stack += sorted(missing, key=depths.__getitem__)
        else:
            order[stack.pop()] = None
    return list(order)
