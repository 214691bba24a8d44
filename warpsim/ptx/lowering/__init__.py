"""What each PTX instruction becomes in the warp program. Importing a module here adds its instructions to READERS."""

from warpsim.ptx.lowering import arithmetic, bits, control, hopper, matrix, memory, special

__all__ = ["arithmetic", "bits", "control", "hopper", "matrix", "memory", "special"]
