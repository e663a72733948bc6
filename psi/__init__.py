"""Private set intersection, bytes in and bytes out."""
