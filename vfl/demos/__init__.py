"""Whole jobs on made-up data. Each module's `run(out)` plays one, and prints what happened."""
