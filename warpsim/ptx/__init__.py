"""PTX text to warp program."""
