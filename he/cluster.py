"""The Dask side of `he.parallel`. Workers and scheduler are inside the party's trust boundary."""

import contextlib
import hashlib
import pickle
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from he.errors import ClusterError

_SHARED_KEPT = 8
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


class Cluster:
    """A Dask client, and the shared objects that its workers hold already."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._shared: OrderedDict[bytes, Any] = OrderedDict()
        self._lock = threading.Lock()

    def threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def run(
        self, function: Callable[[Any, Any], Any], shared: Any, batches: list[Any]
    ) -> list[Any]:
        held = self._share(shared)
        # Dask would otherwise name a task by its arguments, and answer equal requests for
        # encryptions with the same random bytes.
        futures = [
            self._client.submit(_call, function, held, _Sealed(batch), key=_fresh_key("batch"))
            for batch in batches
        ]
        return self._client.gather(futures)

    def _share(self, shared: Any) -> Any:
        """A future of `shared`, sent once however many calls use it."""
        data = pickle.dumps(shared)
        digest = hashlib.sha256(data).digest()
        with self._lock:
            if digest not in self._shared:
                # Unlike scattered data, a task can be run again when its worker is lost.
                self._shared[digest] = self._client.submit(_unseal, data, key=_fresh_key("shared"))
            self._shared.move_to_end(digest)
            if len(self._shared) > _SHARED_KEPT:
                self._shared.popitem(last=False)
            return self._shared[digest]


class _Sealed:
    """Hides a value from Dask, which walks through containers and prints arguments in its logs."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unseal(data: bytes) -> _Sealed:
    return _Sealed(pickle.loads(data))


def _call(function: Callable[[Any, Any], Any], shared: _Sealed, batch: _Sealed) -> Any:
    return function(shared.value, batch.value)


def _fresh_key(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(16)}"


@contextlib.contextmanager
def connect(scheduler: Any) -> Iterator[Cluster]:
    """Use a `Client`, or open one. A `tls://` address takes its certificates from Dask's config."""
    try:
        import distributed
    except ImportError:
        raise ClusterError("A cluster needs Dask: pip install 'vfl-toolkit[dask]'") from None

    if isinstance(scheduler, distributed.Client):
        yield Cluster(scheduler)
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(
            f"Cannot reach the Dask scheduler at {scheduler}: {error}. "
            "Check the address, and that `dask scheduler` is running."
        ) from None
    with client:
        yield Cluster(client)
