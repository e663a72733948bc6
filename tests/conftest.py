import pytest
from hypothesis import HealthCheck, settings

import he.backend

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keep the user's own ledger and pairing code out of the tests."""
    monkeypatch.setenv("VFL_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("VFL_CODE", raising=False)


@pytest.fixture(params=["portable", "ifma"])
def backend(request, monkeypatch):
    if request.param == "ifma" and not he.backend.has_ifma():
        pytest.skip("this CPU has no AVX-512 IFMA")
    monkeypatch.setenv("VFL_BACKEND", request.param)
    return request.param
