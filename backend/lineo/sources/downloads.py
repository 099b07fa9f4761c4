"""Ranges of remote files that are fetched in the background, neighbours with one request."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from lineo.sources.files import Bytes, Span

Read = Callable[[int, int], bytes]  # a file, as a function of an offset and a length
Coming = dict[Span, Callable[[], Bytes]]  # each waits for its bytes

_GAP = 2**15  # spans this close are one request,
_LARGEST_REQUEST = 2**22  # up to this size
_MOST_UNCLAIMED = 2**28  # bytes


class Downloads:
    def __init__(self, connections: int) -> None:
        self.pool = ThreadPoolExecutor(connections, "lineo-download")
        self._unclaimed: OrderedDict[tuple[Read, Span], Callable[[], Bytes]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        self._unclaimed.clear()

    def start(self, read: Read, spans: Iterable[Span]) -> Coming:
        groups: list[list[Span]] = []
        for span in sorted(span for span in spans if span[1]):
            if not groups or span[0] - sum(groups[-1][-1]) > _GAP or sum(span) - groups[-1][0][0] > _LARGEST_REQUEST:
                groups.append([])
            groups[-1].append(span)
        coming: Coming = {}
        for group in groups:
            start = group[0][0]
            request = self.pool.submit(read, start, max(map(sum, group)) - start)
            coming |= {span: partial(_part, request, span[0] - start, span[1]) for span in group}
        return coming

    def expect(self, read: Read, spans: Iterable[Span]) -> None:
        """Start them, and keep them for whoever claims them."""
        with self._lock:
            new = {span for span in spans if (read, span) not in self._unclaimed}
            for span, wait in self.start(read, new).items():
                self._unclaimed[read, span] = wait
                self._bytes += span[1]
            while self._bytes > _MOST_UNCLAIMED:
                (_, (_, length)), _ = self._unclaimed.popitem(last=False)
                self._bytes -= length

    def claim(self, read: Read, spans: Iterable[Span]) -> Coming:
        """Those of the spans that were expected."""
        with self._lock:
            coming = {span: wait for span in spans if (wait := self._unclaimed.pop((read, span), None))}
            self._bytes -= sum(length for _, length in coming)
        return coming


def _part(request: Future[bytes], offset: int, length: int) -> Bytes:
    return memoryview(request.result())[offset : offset + length]
