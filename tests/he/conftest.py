import pytest

import he


@pytest.fixture(params=["portable", "ifma"])
def backend(request, monkeypatch):
    if request.param == "ifma" and not he.backend.has_ifma():
        pytest.skip("this CPU has no AVX-512 IFMA")
    monkeypatch.setenv("VFL_BACKEND", request.param)
    return request.param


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
