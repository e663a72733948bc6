"""Sums of the stores' vectors, through a coordinator that cannot read any one of them.

`sums` is the entry point. Vectors are int64 and add modulo 2^64; `fixed_point` makes them.
"""
