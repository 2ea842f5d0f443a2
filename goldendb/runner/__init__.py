"""Schedules cases on worker processes, and records what they give."""
