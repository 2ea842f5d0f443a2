"""Runs a batch, and takes each case from its source to its verdict."""
