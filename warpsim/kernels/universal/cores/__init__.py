"""One module for each family of instructions: its warp-level product, its shared layouts and its fragment iterator."""
