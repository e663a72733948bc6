"""The errors that `he` raises. No message holds a key, a plaintext or a random factor."""


class HeError(Exception):
    """The base of every error of this package."""


class InvalidKeyError(HeError, ValueError):
    """A key is damaged, too small, or not the one that the data belongs to."""


class InvalidCiphertextError(HeError, ValueError):
    """Bytes or numbers are not ciphertexts under the given key."""


class EncodingError(HeError, ValueError):
    """A plain value cannot be represented."""


class PlaintextOverflowError(HeError, OverflowError):
    """A value, or the result of a computation, could exceed the room that it has."""


class BackendError(HeError, ValueError):
    """The arithmetic back end that was asked for does not exist here."""


class ClusterError(HeError):
    """A Dask cluster cannot be used."""
