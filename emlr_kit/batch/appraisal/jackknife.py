"""Least squares with the delete-a-block jackknife, for many groups of rows at once.

Each group's rows are cut into consecutive blocks, and the regression is solved again without each
block. The spread of those answers allows for errors that are correlated within a block, for uneven
noise, and for a slope that rests on a few rows.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints
from emlr_kit.core.gains.totals import Solved, column_sizes, with_ridge

# Few, so that each outlasts slow errors. At 90%, having so few widens an interval by only 15%.
BLOCKS = 8


class Jackknife(NamedTuple):
    estimates: Floats  # (groups, G)
    deviations: Floats  # (groups, BLOCKS, G): their sums of products are the covariance
    is_determined: Flags  # (groups, G)
    freedom: Floats  # (groups,)


def jackknife(table: Floats, counts: Ints, contrasts: Floats) -> Jackknife:
    """Estimate `contrasts @ slopes`, shape (G,), in each group.

    `table` has the p regressors and then the target, for one group's rows after another's. Each row
    is already multiplied by the root of its weight. `contrasts` has shape (G, p).
    """
    edges = (np.cumsum(counts) - counts)[:, None] + np.outer(counts, range(BLOCKS + 1)) // BLOCKS
    blocks = _block_grams(table, edges)
    sizes = column_sizes(blocks.sum(axis=1))
    blocks /= (sizes[:, :, None] * sizes[:, None])[:, None]
    whole = blocks.sum(axis=1)
    solved = Solved.of(whole[:, :-1, :-1], sizes[:, :-1], contrasts)
    estimates = (whole[:, :-1, -1:] * solved.solutions).sum(axis=1)

    rest = np.subtract(with_ridge(whole)[:, None], blocks, out=blocks)
    slopes = np.linalg.solve(rest[..., :-1, :-1], rest[..., :-1, -1:])[..., 0]
    n_blocks = np.clip(counts, 1, BLOCKS)[:, None, None]
    deviations = (slopes @ solved.contrasts - estimates[:, None]) * np.sqrt(1 - 1 / n_blocks)
    spare = counts - np.count_nonzero(np.einsum("gii->gi", whole)[:, :-1], axis=1)
    scales = solved.scales * sizes[:, -1:]
    return Jackknife(
        estimates=estimates * scales,
        deviations=deviations * scales[:, None],
        is_determined=solved.is_determined & (spare > 0)[:, None],
        freedom=np.clip(spare, 1.0, BLOCKS - 1.0),
    )


def _block_grams(table: Floats, edges: Ints) -> Floats:
    """The sums of products of the rows between each group's edges, shape (groups, BLOCKS, q, q)."""
    starts, lengths, q = edges[:, :-1].ravel(), np.diff(edges).ravel(), table.shape[1]
    grams = np.empty((len(starts), q, q))
    for length in np.unique(lengths):  # a large tree has thousands of blocks, but few lengths
        alike = lengths == length
        blocks = table.take(starts[alike, None] + np.arange(length), axis=0)
        grams[alike] = blocks.swapaxes(1, 2) @ blocks
    return grams.reshape(-1, BLOCKS, q, q)
