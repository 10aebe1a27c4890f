"""Which waits are over, and what a change of their length would do."""

import math
from typing import Any

import numpy as np

from stream_nb.errors import SettingsError
from stream_nb.labels.event_store import EventStore

_MANY = 100  # waits, which a change of setting may cut short only if it is confirmed


def count_over(store: EventStore, state: Any, rules: Any, clock: float, most: float) -> int:
    """How many are over by a time, or by the state's clock. It may stop counting at `most`."""
    by = min(float(np.fmax(clock, state["clock"])), rules["horizon"]) - rules["wait"]
    first = state["size"] if math.isnan(state["clock"]) else state["restarted"]
    restarted = max(int(first - state["first"]), 0)
    if not by > -math.inf or (restarted and state["restart"] > by):
        return 0
    return restarted + store.count_arrived(state["first"] + restarted, by, most)


def change_wait(store: EventStore, state: Any, rules: Any, old: Any, confirmed: bool) -> None:
    """Take up the wait and the room of `rules`, in place of the `old` ones."""
    kept = state["size"] - state["first"]
    ending = kept - rules["room"]
    if old["by_count"] != rules["by_count"]:
        state["clock"] = state["restart"] = math.nan  # every wait starts anew
        ending = ending if rules["by_count"] and rules["wait"] >= kept else kept
    elif 2 * rules["wait"] < old["wait"]:
        ending = kept
    elif rules["wait"] < old["wait"]:
        ending = max(count_over(store, state, rules, -math.inf, math.inf), ending)
    ending = min(ending, state["waiting"])
    if ending > min(_MANY, max(state["waiting"] / 2, 1)) and not confirmed:
        raise SettingsError(
            f"The new --label-wait or --max-waiting would cut short the waits of {ending:,} "
            "events, whose labels would then be lost. If that is meant, add --end-waits."
        )
