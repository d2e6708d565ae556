"""From how the good photos score: name the odd ones, and bring colour and layout to the scale of the surface."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from edge_clad.detectors.features.detector import TOP_SHARE
from edge_clad.detectors.features.fitting import CrossFit
from edge_clad.detectors.features.inspecting import Inspecting
from edge_clad.detectors.features.networks import Inpainter, length, rough_outline
from edge_clad.imaging.regions import map_score
from edge_clad.runtime.graphs import Floats
from edge_clad.training.run import Run

# A part is odd if its surface or layout scores so many spreads above the batch's median. A fifth of a batch may be.
_ODD_SPREADS = (4.0, 7.0)
_LEAST_ODD_SPREAD = 0.07
_MOST_ODD = 0.2
_LEAST_PARTS = 5

# Each kind is measured in its own spreads among good parts. Colour and layout start so many behind the surface,
# which is the keener witness, so that they spend few of its false rejects.
_HANDICAPS = np.array([2.0, 0.9])
_KNEE_SPREADS = 5.0
# What is assumed of the spreads, as shares of the medians, and as how many photos that counts.
_PRIOR_SPREADS = np.array([0.08, 0.25, 0.15])
_PRIOR_PHOTOS = 5
# However evenly coloured good parts are, a difference of some 10% between two colours is allowed.
_LEAST_SPREADS = np.array([1e-3, 0.02, 1e-2])


def weigh_evidence(fit: CrossFit, inpainter: Inpainter, views: Sequence[int], originals: int, run: Run) -> None:
    """`views` are those to go by. The first `originals` of the fit's views are not copies."""
    earlier = fit.adapter.gains, fit.adapter.offsets, fit.adapter.knee
    _set_scales(fit, torch.ones(2), torch.zeros(2), torch.tensor([1e4]))

    @torch.no_grad()
    def scores(at: int) -> list[float]:
        view, own = fit.views[at], fit.residuals[at]
        model = Inspecting(inpainter, fit.adapter_for(view.group), run.settings.side_px)
        colour, layout = map(length, model.adapter.weighed(own, view.watched))
        maps = model.evidence(own.surface, 0 * own.surface, colour, layout, rough_outline(own.surface))
        return [map_score(each.numpy(), TOP_SHARE) for each in maps]

    scored = dict(zip(views, run.each("Scoring", scores, views), strict=True))
    if odd := _odd({fit.views[at].group: own for at, own in scored.items() if at < originals}):
        fit.leave_out(odd)
    gains, offsets, knee = _scales(np.array([own for at, own in scored.items() if fit.views[at].group not in odd]))
    if earlier[0].any():
        # An update may only loosen a limit, so that the earlier batches still pass.
        is_looser = (earlier[2] - offsets) / gains > (earlier[2] - earlier[1]) / earlier[0]
        gains, offsets, knee = (
            gains.where(is_looser, earlier[0]),
            offsets.where(is_looser, earlier[1]),
            knee.maximum(earlier[2]),
        )
    _set_scales(fit, gains, offsets, knee)


def _odd(scores: Mapping[int | None, Sequence[float]]) -> set[int]:
    logs = np.log(np.array(list(scores.values()))[:, ::2] + 1e-6)
    above = logs - np.median(logs, axis=0)
    spreads = np.maximum(1.4826 * np.median(np.abs(above), axis=0), _LEAST_ODD_SPREAD)
    excess = dict(zip(scores, (above / spreads / _ODD_SPREADS).max(axis=1).tolist(), strict=True))
    most = max(0, min(int(_MOST_ODD * len(scores)), len(scores) - _LEAST_PARTS))
    return {
        group
        for group in sorted(excess, key=lambda each: -excess[each])[:most]
        if excess[group] > 1 and group is not None
    }


def _scales(scores: Floats) -> tuple[torch.Tensor, ...]:
    """Gains, offsets and knee. `scores` has a row for each view."""
    count, medians = len(scores), np.median(scores, axis=0)
    tamed = np.minimum(scores, np.quantile(scores, 0.95, axis=0))
    variances = (tamed.var(axis=0) * count + _PRIOR_PHOTOS * (_PRIOR_SPREADS * medians) ** 2) / (
        count - 1 + _PRIOR_PHOTOS
    )
    spreads = np.maximum(np.sqrt(variances), _LEAST_SPREADS)
    gains = spreads[0] / spreads[1:]
    offsets = medians[0] - _HANDICAPS * spreads[0] - gains * medians[1:]
    return tuple(
        torch.tensor(each, dtype=torch.float32) for each in (gains, offsets, medians[:1] + _KNEE_SPREADS * spreads[:1])
    )


def _set_scales(fit: CrossFit, gains: torch.Tensor, offsets: torch.Tensor, knee: torch.Tensor) -> None:
    for adapter in (fit.adapter, *fit.folds()):
        adapter.gains, adapter.offsets, adapter.knee = gains, offsets, knee
