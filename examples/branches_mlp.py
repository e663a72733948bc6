"""Three branches train scikit-learn's MLP together, each on its own share of the digits.

Here the parties are threads of one process. On separate machines, the coordinator takes its link
from `vfl.listen(address, partners=3)` and each branch from `vfl.connect(address, code=...)`.
"""

from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import vfl
from vfl.link import run_locally

DIGITS = np.arange(10)


def network(weights=None):
    """A network with these weights, or with random ones."""
    mlp = MLPClassifier([32], solver="sgd", learning_rate_init=0.1, momentum=0.5)
    mlp.partial_fit(np.zeros((10, 64)), DIGITS, classes=DIGITS)  # lays out the arrays
    if weights:
        mlp.coefs_, mlp.intercepts_ = weights[:2], weights[2:]
    return mlp.set_params(batch_size=32)


def coordinator(link):
    start = network()
    return vfl.FedAvg(rounds=20).coordinate(link, start.coefs_ + start.intercepts_)


def branch(link, X, y):
    def train(weights):
        mlp = network(weights)
        for _ in range(2):
            mlp.partial_fit(X, y)
        return mlp.coefs_ + mlp.intercepts_

    return vfl.FedAvg().join_with(link, train, X)


X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0)
# No branch has seen every digit.
shares = np.split(np.argsort(y + np.random.default_rng(0).normal(size=len(y))), [300, 800])
outcomes = run_locally([coordinator, *(partial(branch, X=X[rows], y=y[rows]) for rows in shares)])

for number, rows in enumerate(shares, start=1):
    print(f"Branch {number} has {len(rows)} images, of {len(set(y[rows]))} of the ten digits.")
print(f"Accuracy of the shared network: {network(outcomes[1].weights).score(X_test, y_test):.2f}")
