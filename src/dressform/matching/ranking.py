"""Exact top-k search by dot product, in blocks of at most `MAX_BLOCK_SCORES` scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dressform.arrays import Array

MAX_BLOCK_SCORES = 1 << 22
ScoredIndex = tuple[int, float]  # a key's index, and its score


@dataclass(frozen=True, eq=False)
class EmbeddingSet:
    """Embeddings with a group each. The boolean matrix `compatibility[query group, key group]` filters matches."""

    values: Array  # (N, D)
    group_indices: Array  # (N,)


def select_top_k(scores: Array, top: int) -> list[ScoredIndex]:
    """Return up to `top` of the finite `scores`, in descending order. Ties go to the lower index."""
    min_score = np.partition(scores, -top)[-top] if top < len(scores) else -np.inf
    indices = np.flatnonzero((scores >= min_score) & (scores > -np.inf))
    indices = indices[np.argsort(-scores[indices], kind="stable")[:top]]
    return list(zip(indices.tolist(), scores[indices].tolist(), strict=True))


def search_top_k(
    queries: EmbeddingSet, keys: EmbeddingSet, compatibility: Array, top: int
) -> Iterator[list[ScoredIndex]]:
    """Yield `select_top_k` of the compatible keys for each query, in order."""
    for _, block in _iterate_score_blocks(queries, keys, compatibility, np.arange(len(queries.values))):
        yield from (select_top_k(scores, top) for scores in block)


def assign_with_capacity(
    queries: EmbeddingSet, keys: EmbeddingSet, compatibility: Array, top: int, max_per_key: int
) -> list[list[ScoredIndex]]:
    """Like `search_top_k`, but assign each key to at most `max_per_key` queries.

    Each round gives a query at most one key, so no query gets a second key before all have had a first. A key that is
    requested beyond its capacity goes to the highest scores.
    """
    assignments: list[list[ScoredIndex]] = [[] for _ in queries.values]
    capacities, active_queries = np.full(len(keys.values), max_per_key), np.arange(len(queries.values))
    for round_index in range(min(top, len(capacities))):
        pending_queries = active_queries
        while len(pending_queries) and capacities.any():
            bids: list[tuple[float, int, int]] = []
            for query_indices, block in _iterate_score_blocks(queries, keys, compatibility, pending_queries):
                block[:, capacities == 0] = -np.inf
                assigned_keys = np.array([[key for key, _ in assignments[query]] for query in query_indices], int)
                np.put_along_axis(block, assigned_keys, -np.inf, axis=1)
                costs, best_keys = -block.max(axis=1), block.argmax(axis=1)
                bids += zip(costs.tolist(), query_indices.tolist(), best_keys.tolist(), strict=True)
            outbid_queries = []
            for cost, query, key in sorted(bid for bid in bids if bid[0] < np.inf):
                if capacities[key]:
                    capacities[key] -= 1
                    assignments[query].append((key, -cost))
                else:
                    outbid_queries.append(query)
            pending_queries = np.array(outbid_queries, int)
        active_queries = np.array([query for query in active_queries if len(assignments[query]) > round_index], int)
    return assignments


def _iterate_score_blocks(
    queries: EmbeddingSet, keys: EmbeddingSet, compatibility: Array, query_indices: Array
) -> Iterator[tuple[Array, Array]]:
    row_count = max(MAX_BLOCK_SCORES // max(len(keys.values), 1), 1)
    for start in range(0, len(query_indices), row_count):
        block_indices = query_indices[start : start + row_count]
        block = queries.values[block_indices] @ keys.values.T
        if not compatibility.all():
            block[~compatibility[queries.group_indices[block_indices]][:, keys.group_indices]] = -np.inf
        yield block_indices, block
