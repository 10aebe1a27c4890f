"""The mutual information of each field with the label, by the model's statistics."""

import statistics
from typing import Any

import numpy as np

from stream_nb.learner.learner import Learner
from stream_nb.model.model import BINNED, COUNTED, NUMBERS
from stream_nb.model.numeric import Gaussians, log_density
from stream_nb.native.arrays import Array

_QUANTILES = np.array([statistics.NormalDist().inv_cdf((i + 0.5) / 32) for i in range(32)])
_INTEGRATED = 32  # the commonest classes, since the work grows with the square of their number


def informative_fields(learner: Learner) -> list[dict[str, Any]]:
    """Best first. `information` is a fraction of the label's entropy, from 0 to 1."""
    model, unit = learner.model, learner.model.prior.unit
    weights = model.prior.weights / unit
    if np.count_nonzero(weights) < 2:
        return []
    total, priors = weights.sum(), weights[weights > 0] / weights.sum()
    nats = {}
    for index, name in enumerate(model.names[NUMBERS]):
        nats[name] = _of_gaussians(model.gaussians, index, unit)
    for group, table in ((BINNED, model.bins), (COUNTED, model.counts)):
        for index, name in enumerate(model.names[group]):
            nats[name] = _of_counts(table.counts(index)[0] / unit)
    entropy = max(float(-total * (priors @ np.log(priors))), 1e-300)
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


def _of_gaussians(gaussians: Gaussians, field: int, unit: float) -> float:
    """Integrates the densities that the model scores with, at each class's quantiles."""
    weights = gaussians.moments(field)[0] / unit
    commonest = np.argsort(-weights, kind="stable")[: min(_INTEGRATED, np.count_nonzero(weights))]
    means, precisions = gaussians.parameters(field, unit)[:, commonest]
    if not (len(commonest) and precisions.all()):
        return 0.0
    priors = weights[commonest] / weights[commonest].sum()
    points = means + _QUANTILES[:, None] / np.sqrt(2 * precisions)  # (quantile, class)
    with np.errstate(over="ignore"):
        joint = log_density(points[..., None], means, precisions) + np.log(priors)
    gains = log_density(points, means, precisions) - np.logaddexp.reduce(joint, axis=2)
    return float(weights.sum() * priors @ gains.mean(axis=0))
