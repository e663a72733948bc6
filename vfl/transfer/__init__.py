"""Transfer learning: a model for a small table, helped by one that was trained elsewhere.

    result = adapt(X, y, WholeModel.load("source"))    # or receive_source(link)
    result.model.predict_proba(X_new)

The source's owner calls `send_source(X, y, link)`. Its rows never move.
"""

from vfl.transfer.adapting import Adaptation, adapt
from vfl.transfer.exchange import receive_source, send_source

__all__ = ["Adaptation", "adapt", "receive_source", "send_source"]
