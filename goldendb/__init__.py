"""A golden-file regression database for GPU kernels."""
