import numpy as np
import pytest
from prv_accountant import GaussianMechanism, PRVAccountant

from protocols.errors import InputError
from protocols.privacy import Accountant, gaussian_epsilon, gaussian_sigma


def spend_in_parts(epsilon, counts, shares):
    sigmas = gaussian_sigma(epsilon) * np.sqrt(np.divide(counts, shares))
    return sigmas, Accountant(sigmas=list(np.repeat(sigmas, counts)))


@pytest.mark.parametrize("epsilon", [0.1, 0.5, 3, 10, 50])
def test_epsilon_is_just_above_an_independent_accountants_upper_bound(epsilon):
    counts = [1, 8]
    sigmas, accountant = spend_in_parts(epsilon, counts, [0.3, 0.7])
    oracle = PRVAccountant(
        [GaussianMechanism(sigma) for sigma in sigmas],
        eps_error=epsilon / 150,
        delta_error=1e-9,
        max_self_compositions=counts,
    )
    *_, upper = oracle.compute_epsilon(1e-6, counts)
    assert upper <= accountant.epsilon() <= min(epsilon, 1.02 * upper)


def test_reading_changes_nothing_and_plain_composition_claims_more():
    _, accountant = spend_in_parts(3, [50], [1])
    first = accountant.epsilon(), accountant.summed_epsilon()
    assert (accountant.epsilon(), accountant.summed_epsilon()) == first
    assert first[1] > 5 * first[0]
    accountant.record(10)
    assert accountant.epsilon() > first[0]


def test_nothing_released_costs_nothing():
    assert Accountant().epsilon() == Accountant().summed_epsilon() == 0


@pytest.mark.parametrize("epsilon", [1e-3, 1, 1e3])
@pytest.mark.parametrize("delta", [1e-30, 1e-6, 1e-2])
def test_calibration_inverts_accounting_over_the_whole_range(epsilon, delta):
    spent = gaussian_epsilon(gaussian_sigma(epsilon, delta), delta)
    assert 0.9999 * epsilon < spent <= epsilon


@pytest.mark.parametrize(
    ("epsilon", "delta"), [(0, 1e-6), (-1, 1e-6), (np.nan, 1e-6), (np.inf, 1e-6), (1, 0), (1, 1)]
)
def test_meaningless_budgets_are_refused(epsilon, delta):
    with pytest.raises(InputError, match="must be between"):
        gaussian_sigma(epsilon, delta)
