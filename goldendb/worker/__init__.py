"""What runs in a child process: it compiles, launches, checks and times."""
