"""The calls of CUDA's runtime and driver, by topic. One function serves all that do the same."""

from warpsim.hosts.cuda.calls import (  # noqa: F401
    capture,
    contexts,
    copies,
    devices,
    entry_points,
    events,
    functions,
    graph_nodes,
    graph_queries,
    graphs,
    launches,
    memory,
    modules,
    occupancy,
    pools,
    streams,
    tensor_maps,
)
