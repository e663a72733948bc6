"""What encryption costs on this machine. Every timed result is also checked to be right."""
