"""The workers of a Dask cluster that is already running."""

import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from anatomykit.errors import InputError

Answer = TypeVar("Answer")

#: MRML is not safe in threads, and a Dask worker may have many.
_one_at_a_time = threading.Lock()


def on_cluster(work: Sequence[Callable[[], Answer]], address: str) -> Iterator[tuple[int, Answer | None]]:
    """Each piece's index and answer as it ends, with None for one that Dask gave up on for killing its workers."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise InputError("a scheduler needs Dask; run pip install 'anatomykit[dask]'") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers there ({error})", address) from error
    with client:
        # As bytes, since the scheduler opens what it passes on, and would load Slicer to do it.
        futures = {client.submit(_run, pickle.dumps(piece), pure=False): index for index, piece in enumerate(work)}
        for future in as_completed(list(futures), loop=client.loop):
            try:
                answer = pickle.loads(future.result())
            except KilledWorker:
                answer = None
            except ImportError as error:
                raise InputError(f"its workers need AnatomyKit installed ({error})", address) from error
            yield futures.pop(future), answer


def _run(piece: bytes) -> bytes:
    with _one_at_a_time:
        return pickle.dumps(pickle.loads(piece)())
