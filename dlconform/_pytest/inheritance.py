"""Tells a target's own faults from those that its baseline has too."""

from collections.abc import Iterable, Sequence

from dlconform._model.mismatch import Mismatch
from dlconform._model.remote import Died, Raised

_SIZE_MARGIN = 2
"""Two kernels with one fault still round differently."""


def not_among(theirs: Sequence[Mismatch], ours: Iterable[Mismatch]) -> list[Mismatch]:
    """Those of `ours` that the baseline's mismatches in the same check do not account for."""
    return [each for each in ours if not any(_is_same(each, other) for other in theirs)]


def _is_same(ours: Mismatch, theirs: Mismatch) -> bool:
    if _kind(ours) != _kind(theirs):
        return False
    if not (ours.deviation and theirs.deviation):
        return ours.deviation is theirs.deviation
    error, other = ours.size[0], theirs.size[0]
    if error > _SIZE_MARGIN * other:
        return False
    if ours.diagnosis == "precision":  # which elements are just over their budgets is chance
        return True
    wrong, also_wrong = ours.deviation.mask, theirs.deviation.mask
    if wrong is None or also_wrong is None or wrong.shape != also_wrong.shape:
        within = ours.deviation.wrong <= theirs.deviation.wrong
    else:
        within = not (wrong & ~also_wrong).any()
    return within and other <= _SIZE_MARGIN * error


def _kind(mismatch: Mismatch) -> tuple[object, ...]:
    error = mismatch.error
    how = (error.type, error.stage) if isinstance(error, Raised) else error.signal if isinstance(error, Died) else None
    return mismatch.diagnosis, mismatch.tensor, mismatch.context, mismatch.history, mismatch.replica, how
