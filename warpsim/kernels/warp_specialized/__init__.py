"""CUTLASS 3's warp-specialised GEMMs: TMA, wgmma and mbarriers."""
