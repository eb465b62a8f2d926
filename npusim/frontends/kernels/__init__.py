"""What asc and asc2 share: launching Python kernels, their scalars and loops, and automatic buffers and flags."""
