"""Which way each message goes. A large host sends gigabytes a round, so no pass is wasted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records
from gossipknn.compute.compiling import kernel
from gossipknn.compute.cores import in_shares
from gossipknn.core.wire.messages import ASK, CLAIM, VISIT, Mail


class Routes(NamedTuple):
    """Each array has an entry for each message."""

    is_local: NDArray[np.bool_]  # It skips the wire.
    is_visit: NDArray[np.bool_]
    is_awaited: NDArray[np.bool_]  # The round must wait for its answer.


class Inbox(NamedTuple):
    mail: Mail
    order: NDArray[np.int64]  # Positions in the mail, sorted by the recipient's row.
    offsets: NDArray[np.int64]  # (rows + 1,) where each row's positions start in `order`

    def busy_rows(self, block: int, letters: int) -> Iterator[range]:
        """Runs of whole blocks with some mail, each lengthened until it has so many letters."""
        rows = len(self.offsets) - 1
        bounds = [*range(0, rows, block), rows]
        counts, first = self.offsets[bounds].tolist(), 0
        for last in range(1, len(bounds)):
            count = counts[last] - counts[first]
            if count >= letters or (count and bounds[last] == rows):
                yield range(bounds[first], bounds[last])
            if count >= letters or not count:
                first = last

    def letters_for(self, rows: range) -> tuple[Records, NDArray[np.int64]]:
        """A copy of their messages, and where each row's begin."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        return self.mail.take(self.order[offsets[0] : offsets[-1]]).messages, offsets - offsets[0]


def routes_of(mail: Mail, addresses: Records, is_here: NDArray[np.bool_]) -> Routes:
    """`is_here` is by host id."""
    routes = Routes(*np.empty((3, len(mail.messages)), np.bool_))

    def route(share: slice) -> None:
        _route(mail.messages[share], addresses, is_here, *(flags[share] for flags in routes))

    in_shares(route, len(mail.messages))
    return routes


def inbox_of(mail: Mail, addresses: Records, rows: int) -> Inbox:
    """Mail that is for no peer here is left out."""
    count = len(mail.messages)
    row_of = np.empty(count, np.int32)
    in_shares(lambda at: _find_rows(mail.messages[at], addresses, row_of[at]), count)
    order, offsets = np.empty(count, np.int64), np.zeros(rows + 2, np.int64)
    _sort_by_row(row_of, order, offsets)
    return Inbox(mail, order, offsets[:-1])


@kernel
def _route(
    messages: Records,
    addresses: Records,
    is_here: NDArray[np.bool_],
    is_local: NDArray[np.bool_],
    is_visit: NDArray[np.bool_],
    is_awaited: NDArray[np.bool_],
) -> None:
    for at in range(len(messages)):
        kind, host = messages[at].kind, addresses[messages[at].recipient].host
        is_local[at] = is_here[host] & (kind != CLAIM)  # Other hosts must hear those.
        is_visit[at] = kind == VISIT
        is_awaited[at] = is_visit[at] | ((kind == ASK) & (not is_local[at]))


@kernel
def _find_rows(messages: Records, addresses: Records, rows: Ids) -> None:
    for at in range(len(messages)):
        rows[at] = addresses[messages[at].recipient].row


@kernel
def _sort_by_row(rows: Ids, order: NDArray[np.int64], offsets: NDArray[np.int64]) -> None:
    """A counting sort, into zeroed `offsets` with one place to spare."""
    for row in rows:
        offsets[row + 2] += row != NONE
    for at in range(2, len(offsets)):
        offsets[at] += offsets[at - 1]
    for at, row in enumerate(rows):
        if row != NONE:
            order[offsets[row + 1]] = at
            offsets[row + 1] += 1
