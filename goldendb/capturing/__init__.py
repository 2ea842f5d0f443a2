"""Records the kernel launches of a running program as case files.

The hooks describe a launch, and know nothing else. All the rest knows neither PyCUDA nor CuPy.
"""
