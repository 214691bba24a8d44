"""Hopper's operations: mbarriers, clusters, TMA and wgmma."""
