"""A clinic with 50 patients borrows a hospital's model, and finds out when not to.

Both parties run here, linked in memory. Between machines, each gets its link from `vfl.listen` or
`vfl.connect`.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from vfl.link import run_locally
from vfl.transfer import adapt, receive_source, send_source

X, y = load_breast_cancer(return_X_y=True)
X = X[:, :10]
X_hospital, X_rest, y_hospital, y_rest = train_test_split(X, y, train_size=300, random_state=0)
X_clinic, X_later, y_clinic, y_later = train_test_split(
    X_rest, y_rest, train_size=50, random_state=0
)


def borrow(hospital_labels):
    def hospital(link):
        # Add epsilon=3 for differential privacy, which takes some thousands of rows.
        send_source(X_hospital, hospital_labels, link)

    def clinic(link):
        return adapt(X_clinic, y_clinic, receive_source(link))

    result = run_locally([hospital, clinic])[1]
    print(result.verdict)
    for name, model in (("alone", result.local_model), ("as chosen", result.model)):
        loss = log_loss(y_later, model.predict_proba(X_later))
        print(f"  log loss on later patients, {name}: {loss:.3f}")


print("From a hospital that records the same diagnosis:")
borrow(y_hospital)
print("From one whose label means the opposite:")
borrow(1 - y_hospital)
