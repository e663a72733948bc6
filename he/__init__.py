"""Paillier encryption over NumPy arrays."""
