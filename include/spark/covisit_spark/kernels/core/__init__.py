"""What all kernels share: ragged rows, the items and their rules, heaps and compiling."""
