"""The channel between parties, and each conversation held over it."""
