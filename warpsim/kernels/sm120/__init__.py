"""CUTLASS 3's sm120 GEMMs: Hopper's two schedules, whose consumers load fragments for mma.sync."""
