"""Estimating a running network's recall from a sample of its peers.

The sampled profiles go to every host, which answers with its best k similarities. Merged, those
give each sampled peer's true k-th similarity, though nobody has seen all the ratings.
"""

import math
import random
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gossipknn.admin.census import all_of, demand, latecomers, settings_of, shared_settings
from gossipknn.core.addresses import host_in
from gossipknn.errors import InputError
from gossipknn.graph.graph import TIE
from gossipknn.transport import questions
from gossipknn.transport.client import Client
from gossipknn.transport.paging import first_page
from gossipknn.transport.questions import MAX_NAMES, Comparison, HostStatus, Probe

_SIMILARITIES_PER_ANSWER = 20_000  # Of each kind, at up to 24 bytes each.
_STANDARD_ERRORS = 1.96  # For 95% confidence.


class RecallEstimate(NamedTuple):
    recall: float
    margin: float  # 0 if every peer was probed.
    sampled: int
    hosts: list[HostStatus]  # With any that only the sampled peers knew of.
    silent_hosts: list[str]  # Known to the sampled peers, and counted as dead.


async def estimate_recall(client: Client, hosts: list[HostStatus], size: int) -> RecallEstimate:
    """Raises InputError if any host refuses, and NetworkError if any stops answering."""
    most_k = shared_settings(hosts).k
    # No profile leaves its host until all hosts have shown that they will take part.
    await all_of(
        demand(client, host.host, questions.Versions([]), dict[str, int]) for host in hosts
    )
    peers = sum(host.peers for host in hosts)
    places = _places(hosts, min(size, peers))
    samples = await all_of(map(_sample, [client] * len(hosts), hosts, places))
    probes = [probe for sample in samples for probe in sample]
    if not probes:
        raise InputError("none gave a profile to probe with")

    names = {host.host for host in hosts}
    mentioned = {host_in(address) for probe in probes for address in probe.neighbors}
    if late := await latecomers(client, mentioned - names):
        return await estimate_recall(client, [*hosts, *late], size)

    k_of = {host.host: settings_of(host).k for host in hosts}
    answers = await all_of(_compare(client, name, probes, most_k) for name in names)
    scores = [
        _score(comparisons, k_of[host_in(probe.address)])
        for probe, *comparisons in zip(probes, *answers, strict=True)
    ]
    return RecallEstimate(
        *_recall_and_margin(scores, peers), len(scores), hosts, sorted(mentioned - names)
    )


def _places(hosts: Sequence[HostStatus], size: int) -> list[list[float]]:
    """Evenly spaced from a random start. That errs less than chance alone, since a host lines up
    its peers by how much they have rated, which goes with how hard their neighbors are to find.
    """
    ends = [0, *accumulate(host.peers for host in hosts)]
    start = random.random()
    picks = [int((at + start) * ends[-1] / size) for at in range(size)]
    return [
        [
            (pick - first + 0.5) / host.peers
            for pick in picks[bisect_left(picks, first) : bisect_left(picks, end)]
        ]
        for host, first, end in zip(hosts, ends, ends[1:], strict=False)
    ]


async def _sample(client: Client, host: HostStatus, places: list[float]) -> list[Probe]:
    probes: list[Probe | None] = []
    while rest := places[len(probes) :][:MAX_NAMES]:
        page = await demand(client, host.host, questions.Sample(rest), list[Probe | None])
        probes += page or [None] * len(rest)
    return [probe for probe in probes if probe and host_in(probe.address) == host.host]


async def _compare(client: Client, host: str, probes: list[Probe], k: int) -> list[Comparison]:
    comparisons: list[Comparison] = []
    most = min(_SIMILARITIES_PER_ANSWER // k, MAX_NAMES)
    while page := first_page(probes[len(comparisons) :], most):
        answer = await demand(client, host, questions.Compare(page, k), list[Comparison])
        if len(answer) != len(page):
            raise InputError(f"{host} compared {len(answer)} profiles, not {len(page)}")
        comparisons += answer
    return comparisons


def _score(comparisons: Sequence[Comparison], k: int) -> tuple[int, int]:
    """How many true neighbors a peer holds, or others just as similar, and how many it has."""
    best = sorted((value for answer in comparisons for value in answer.best), reverse=True)[:k]
    bar = best[-1] * float(TIE) if best else math.inf
    held = sum(value >= bar for answer in comparisons for value in answer.held)
    return min(held, len(best)), len(best)


def _recall_and_margin(scores: Sequence[tuple[int, int]], peers: int) -> tuple[float, float]:
    hits, wanted = np.array(scores).T
    recall = hits.sum() / wanted.sum() if wanted.any() else 1.0
    error = float(np.linalg.norm(hits - recall * wanted) / max(wanted.sum(), 1))
    # However alike the sampled peers are, 3 in that many may be quite unlike them.
    margin = max(_STANDARD_ERRORS * error, min(3 / len(scores), 1))
    return float(recall), margin * math.sqrt(1 - len(scores) / peers)
