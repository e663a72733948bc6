"""The tuned path: Curve25519 and SHA-512 in AVX-512 lanes. Import it only where those can run."""
