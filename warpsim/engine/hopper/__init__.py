"""Hopper's asynchronous units: mbarriers, the cluster's network, TMA and wgmma."""
