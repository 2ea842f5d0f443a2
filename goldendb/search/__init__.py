"""Searches that loop over `Evaluator.evaluate`, and store nothing."""
