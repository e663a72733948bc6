"""The Dask side of `he.parallel`. Workers and scheduler are inside the party's trust boundary."""

import contextlib
import gc
import hashlib
import pickle
import secrets
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from he.errors import ClusterError

try:
    import distributed
except ImportError:
    raise ClusterError("A cluster needs Dask: pip install 'vfl-toolkit[dask]'") from None

_SHARED_KEPT = 16
_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 60.0

# Batches travel inside their tasks on purpose: scattered data dies with its worker.
warnings.filterwarnings("ignore", "Sending large graph", UserWarning, "distributed")


class Cluster:
    """A Dask client, and the shared objects that its workers hold already."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._shared: OrderedDict[bytes, Any] = OrderedDict()
        self._lock = threading.Lock()

    def threads(self) -> int:
        """How many tasks can run at once. Waits a minute for a worker if there is none."""
        deadline = time.monotonic() + _NO_WORKER_SECONDS
        with self._explained():
            while not (threads := sum(self._client.nthreads().values())):
                if time.monotonic() > deadline:
                    raise ClusterError("The Dask cluster has no workers. Start one: `dask worker`.")
                time.sleep(0.1)
        return threads

    def run(
        self, function: Callable[[Any, Any], Any], shared: Any, batches: list[Any]
    ) -> list[Any]:
        with self._explained():
            held = self._share(shared)
            futures = [self._submit(_call, function, held, _Sealed(batch)) for batch in batches]
            while not all(map(_finishes_soon, futures)):
                self.threads()  # do not wait for ever on a cluster with no workers
            return self._client.gather(futures)

    def _share(self, shared: Any) -> Any:
        """A future of `shared`, sent once however many calls use it."""
        data = pickle.dumps(shared)
        digest = hashlib.sha256(data).digest()
        with self._lock:
            if digest not in self._shared:
                self._shared[digest] = self._submit(_load, _Sealed(data))
            self._shared.move_to_end(digest)
            if len(self._shared) > _SHARED_KEPT:
                self._shared.popitem(last=False)
            return self._shared[digest]

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # By default Dask names a task by its arguments, and would answer two equal requests for
        # encryptions with the same random bytes.
        return self._client.submit(function, *arguments, key=f"he-{secrets.token_hex(16)}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        lost = "The connection to the Dask scheduler is lost. Check that it is running."
        if self._client.status != "running":
            raise ClusterError(lost)
        try:
            yield
        except (OSError, CancelledError):
            raise ClusterError(lost) from None
        except (distributed.KilledWorker, ImportError):
            raise ClusterError(
                "The Dask workers cannot run the job. Check their logs, their memory, "
                "and that they have this version of vfl-toolkit."
            ) from None


class _Sealed:
    """Hides a value from Dask, which walks through containers and prints arguments in its logs."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _load(data: _Sealed) -> _Sealed:
    return _Sealed(pickle.loads(data.value))


def _call(function: Callable[[Any, Any], Any], shared: _Sealed, batch: _Sealed) -> Any:
    return function(shared.value, batch.value)


def _finishes_soon(future: Any) -> bool:
    try:
        future.exception(timeout=1)
    except TimeoutError:
        return False
    return True


@contextlib.contextmanager
def connect(scheduler: Any) -> Iterator[Cluster]:
    """Use a `Client`, or open one. A `tls://` address takes its certificates from Dask's config."""
    if isinstance(scheduler, distributed.Client):
        yield Cluster(scheduler)
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        reason = str(error).rstrip(".")
    else:
        with client:
            yield Cluster(client)
        return
    gc.collect()  # the failed client's finaliser would deadlock the start of the next one
    raise ClusterError(
        f"Cannot reach the Dask scheduler at {scheduler}: {reason}. "
        "Check the address, and that `dask scheduler` is running."
    )
