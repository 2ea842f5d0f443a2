"""The Python interface, on which the command line is built."""
