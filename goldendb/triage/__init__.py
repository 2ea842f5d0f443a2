"""Finds the causes and kinds of failures, and groups runs by them."""
