"""What dask runs. The scheduler imports this too, so the engine is imported only on a worker.

The arguments are pickled, so that nothing looks into them before the versions have been compared.
"""

import threading
import weakref
from dataclasses import dataclass
from typing import Any

_replicas: weakref.WeakKeyDictionary["Parcel", Any] = weakref.WeakKeyDictionary()
_locks: weakref.WeakKeyDictionary["Parcel", threading.Lock] = weakref.WeakKeyDictionary()
_importing = threading.Lock()  # two threads could see a package half made


@dataclass(frozen=True, eq=False)
class Parcel:
    """dask gives each worker one, and drops it when the run ends or is killed. The replica goes with it."""

    software: dict[str, str]
    brief: bytes


def piece(pickled: bytes, parcel: Parcel) -> tuple[Any, bytes]:
    with _importing:
        from lineo.cluster.replica import Replica
        from lineo.cluster.worker import check_software

        lock = _locks.setdefault(parcel, threading.Lock())
    with lock:
        if parcel not in _replicas:
            check_software(parcel.software)
            _replicas[parcel] = replica = Replica(parcel.brief)
            # In a thread, since closing may wait for a download, and the worker's event loop must not.
            weakref.finalize(parcel, threading.Thread(target=replica.close).start).atexit = False
    return _replicas[parcel].compute(pickled)
