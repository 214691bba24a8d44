"""The timing of the units that only some GPUs have: mbarriers, clusters, TMA, wgmma and tcgen05."""
