"""What the user is told about late labels: warnings as they go wrong, and the summary."""

import logging
from collections.abc import Mapping

log = logging.getLogger(__name__)

_SUSPECT = 10  # labels, none of which has found its event
_NO_MATCH = (
    "Waits are ending, and none of %s labels has found its event. Check that the ids are written "
    "alike: a label has %r, and an event %r."
)
_WARNINGS = {
    "unlearned": "The model has all the classes that it can. Late labels of further classes, not "
    "learned: %s so far. Check --label, or list the classes (--classes).",
    "dropped": "There is no room for more events, so the oldest waits end early: %s so far. Labels "
    "that come after that are lost. Raise --max-waiting, or shorten --label-wait.",
    "surplus_labels": "Labels that came after their event's wait had ended, and were not learned: "
    "%s so far. If they are many, lengthen --label-wait.",
}
_WORDS = {
    "waiting": "waiting",
    "early_labels": "without an event",
    "joined": "joined",
    "corrected": "corrected",
    "defaulted": "defaulted",
    "expired": "expired",
    "dropped": "ended early for room",
    "surplus_labels": "too late",
    "repeated_events": "repeated",
    "unlearned": "unlearned",
}


def warn_of(before: Mapping[str, int], after: Mapping[str, int], event: str, label: str) -> None:
    """Each time that a count passes a power of ten. `event` and `label` are the ids of one each."""

    def passes(*names: str) -> bool:
        then, now = (sum(counts[name] for name in names) for counts in (before, after))
        return len(str(then).lstrip("0")) < len(str(now).lstrip("0"))

    for name in filter(passes, _WARNINGS):
        log.warning(_WARNINGS[name], f"{after[name]:,}")
    unmatched = label and not after["joined"] and after["early_labels"] >= _SUSPECT
    if unmatched and passes("expired", "defaulted"):
        log.warning(_NO_MATCH, f"{after['early_labels']:,}", label, event)


def in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[name]:,} {words}" for name, words in _WORDS.items() if counts[name])
