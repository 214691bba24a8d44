"""What came with Blackwell's fifth-generation tensor cores. It is compiled only for a kernel that uses some of it."""
