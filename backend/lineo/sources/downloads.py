"""Ranges of remote files that are fetched in the background, neighbours with one request."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from lineo.sources.files import Bytes, Span
from lineo.sources.recent import Recent

Read = Callable[[int, int], bytes]  # a file, as a function of an offset and a length

_GAP = 2**15  # spans this close are one request,
_LARGEST_REQUEST = 2**22  # up to this size
_MOST_UNCLAIMED = 2**28  # bytes


class _Part(NamedTuple):
    request: Future[bytes]
    offset: int
    nbytes: int

    def wait(self) -> Bytes:
        return memoryview(self.request.result())[self.offset : self.offset + self.nbytes]


Coming = dict[Span, _Part]


class Downloads:
    def __init__(self, connections: int) -> None:
        self.pool = ThreadPoolExecutor(connections, "lineo-download")
        self._unclaimed = Recent(_MOST_UNCLAIMED)

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        self._unclaimed.clear()

    def start(self, read: Read, spans: Iterable[Span]) -> Coming:
        groups: list[list[Span]] = []
        for span in sorted(span for span in spans if span[1]):
            if (
                not groups
                or span[0] - sum(groups[-1][-1]) > _GAP
                or sum(span) - groups[-1][0][0] > _LARGEST_REQUEST
            ):
                groups.append([])
            groups[-1].append(span)
        coming: Coming = {}
        for group in groups:
            start = group[0][0]
            request = self.pool.submit(read, start, max(map(sum, group)) - start)
            coming |= {span: _Part(request, span[0] - start, span[1]) for span in group}
        return coming

    def expect(self, read: Read, spans: Iterable[Span]) -> None:
        """Start them, and keep them for whoever claims them."""
        new = {span for span in spans if (read, span) not in self._unclaimed}
        for span, part in self.start(read, new).items():
            self._unclaimed.keep((read, span), part)

    def claim(self, read: Read, spans: Iterable[Span]) -> Coming:
        """Those of the spans that were expected."""
        return {span: part for span in spans if (part := self._unclaimed.take((read, span)))}
