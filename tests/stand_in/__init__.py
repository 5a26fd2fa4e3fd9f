"""What lets the GPU kernel be compiled and run on a machine without a GPU."""
