import pytest

import he


@pytest.fixture(scope="session")
def private():
    return he.generate_keypair()[1]


@pytest.fixture(scope="session")
def public(private):
    return private.public


@pytest.fixture(scope="session")
def stranger():
    """Somebody else's private key."""
    return he.generate_keypair()[1]
