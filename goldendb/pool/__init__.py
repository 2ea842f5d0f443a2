"""The processes, GPUs and clusters that run the workers."""
