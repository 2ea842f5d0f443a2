"""The arrays and CUDA context of the program that calls goldendb, whichever library made them.

Unlike a backend, this runs in the caller's process, and loads no library that the caller has not loaded.
"""
