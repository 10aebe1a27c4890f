"""How much each field alone tells of the label: their mutual information, as the model has it."""

import statistics
from typing import Any

import numpy as np

from stream_nb.learner.learner import Learner
from stream_nb.model.model import BINNED, COUNTED, NUMBERS
from stream_nb.native.arrays import Array

_QUANTILES = np.array([statistics.NormalDist().inv_cdf((i + 0.5) / 32) for i in range(32)])
_INTEGRATED = 32  # the commonest classes, since the work grows with the square of their number


def informative_fields(learner: Learner) -> list[dict[str, Any]]:
    """Best first. `information` is the share of the label's entropy, from 0 to 1."""
    model, unit = learner.model, learner.model.prior.unit
    weights = model.prior.weights / unit
    if np.count_nonzero(weights) < 2:
        return []
    total, shares = weights.sum(), weights[weights > 0] / weights.sum()
    nats = {}
    for index, name in enumerate(model.names[NUMBERS]):
        nats[name] = _of_gaussians(model.gaussians.moments(index)) / unit
    for group, table in ((BINNED, model.bins), (COUNTED, model.counts)):
        for index, name in enumerate(model.names[group]):
            nats[name] = _of_counts(table.counts(index)[0] / unit)
    entropy = max(float(-total * (shares @ np.log(shares))), 1e-300)
    return [
        {
            "name": name,
            "kind": learner.schema.fields[name].kind,
            "information": min(max(nats[name] / entropy, 0.0), 1.0),
        }
        for name in sorted(nats, key=lambda name: -nats[name])
    ]


def _of_counts(counts: Array) -> float:
    """Each record is left out of its own estimate, or an identifier would seem to tell all."""
    value, c = np.nonzero(counts > 0)
    own, prior = counts[value, c], counts.sum(axis=0)[c] / counts.sum()
    left_out = np.minimum(own, 1)
    posterior = (own - left_out + prior) / (counts.sum(axis=1)[value] - left_out + 1)
    return float(own @ np.log(posterior / prior))


def _of_gaussians(moments: Array) -> float:
    commonest = np.argsort(-moments[0], kind="stable")[:_INTEGRATED]
    weights, means, variances = moments[:, commonest[moments[0, commonest] > 0]]
    shares = weights / weights.sum()
    overall = shares @ (variances + (means - shares @ means) ** 2)
    if not overall > 0:
        return 0.0
    means = (means - shares @ means) / overall**0.5
    deviations = np.sqrt(np.where(variances > 1e-24 * overall, variances / overall, 1e-4))
    points = means[:, None] + deviations[:, None] * _QUANTILES
    densities = -0.5 * ((points[..., None] - means) / deviations) ** 2 - np.log(deviations)
    own = -0.5 * _QUANTILES**2 - np.log(deviations)[:, None]
    mixed = np.logaddexp.reduce(densities + np.log(shares), axis=2)
    return float(moments[0].sum() * shares @ (own - mixed).mean(axis=1))
