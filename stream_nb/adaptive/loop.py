"""The compiled loop of the adaptive scorer: it scores each row, then learns it or takes it back."""

from typing import Any, NamedTuple

from stream_nb.adaptive.counting import count, fade, take_back
from stream_nb.adaptive.features import (
    STORED_BYTES,
    FeatureTable,
    extract,
    look_up,
    max_features,
)
from stream_nb.adaptive.learning import learn, trains_weights
from stream_nb.adaptive.neighbours import encode_categories, encode_numbers, search
from stream_nb.adaptive.scoring import is_answering, score
from stream_nb.adaptive.state import (
    Scratch,
    Search,
    State,
)
from stream_nb.model.count_loop import record_bytes
from stream_nb.model.rows import Rows
from stream_nb.model.sparse_table import DONE, NEEDS_ROOM, NEEDS_SCRATCH, OVER_BUDGET, LoopResult
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel
from stream_nb.native.hash_table import Vocabulary, has_room


class Plain(NamedTuple):
    """What the plain model says, by slot and class."""

    priors: Array  # as no setting has adjusted them
    numeric: Array  # the log-likelihoods of the numeric and binned fields
    likelihoods: Array  # those of the others; the scorer replaces them with the whole answer


@kernel
def lacks_slots(steps: Array) -> bool:
    """Whether a row that trains the weights, and so must be scored, has no slot."""
    lacking = 0
    for step in steps:
        lacking += step.slot == NONE and trains_weights(step)
    return lacking > 0


@kernel
def number_slots(steps: Array) -> int:
    """Give a new slot to each row that has one or trains the weights. Returns their number."""
    slots = 0
    for step in steps:
        if step.slot != NONE or trains_weights(step):
            step.slot, slots = slots, slots + 1
    return slots


@kernel
def run(
    arrays: tuple[Any, ...],
    is_searched: bool,
    roles: Array,
    budget: int,
    start: int,
    evidence: Array,
) -> LoopResult:
    """Score and learn the rows from `start` on. Each that trains the weights has a slot.

    `arrays` has plain tuples, which numba takes in half the time of named ones. The search has all
    the rows if they are searched already, and otherwise room for one. `evidence` is the plain
    model's, and is replaced in the rows where the scorer answers.
    """
    state, scratch, found = State(*arrays[0]), Scratch(*arrays[1]), Search(*arrays[2])
    rows, plain = Rows(*arrays[3]), Plain(*arrays[4])
    table = FeatureTable(Vocabulary(*arrays[5]), arrays[6])
    for row in range(start, len(rows.steps)):
        step, at = rows.steps[row], row if is_searched else 0
        classes, encoded = max(step.classes, step.label + 1), found.encoded[at]
        if record_bytes(rows.cells[row]) > len(scratch.terms):
            return NEEDS_SCRATCH, row, record_bytes(rows.cells[row]), classes
        digest = 0 if is_searched else encode_numbers(state, encoded, rows, row)
        features = extract(state.fields, scratch, roles, encoded, rows, row)
        most = max_features(table, classes, budget)
        room = 0 if step.label == NONE or step.weight < 0 else min(features, most)
        fits = has_room(table.vocabulary, room, room * STORED_BYTES)
        if not fits or classes > table.cells.shape[1]:
            return NEEDS_ROOM, row, room, classes
        look_up(state.fields, table, scratch)
        if not is_searched:
            digest ^= encode_categories(state.fields, scratch, encoded)
            search(state, found, at, digest, rows, row)
        if step.slot != NONE:
            _answer(state, table, scratch, found.scores[at], step, plain, evidence)
        if trains_weights(step):
            learn(state, table, scratch, step)
        fade(state, table, scratch, step.rescale)
        if step.label != NONE and step.weight < 0:
            take_back(state, table, scratch, encoded, rows, row)
        elif step.label != NONE:
            count(state, table, scratch, room, step)
            if table.vocabulary.head[0].size - table.vocabulary.head[0].removed > most:
                return OVER_BUDGET, row + 1, 0, classes
    return DONE, len(rows.steps), 0, 0


@inlined
def _answer(
    state: State,
    table: FeatureTable,
    scratch: Scratch,
    neighbours: Array,
    step: Any,
    plain: Plain,
    evidence: Array,
) -> None:
    """Score a row if the scorer answers or is to learn from it. Leave the answer in `plain`."""
    scores, answers, likelihoods = scratch.scores, is_answering(state), plain.likelihoods[step.slot]
    for c in range(step.classes):
        own = scores[c]
        own.prior, own.numeric = plain.priors[step.slot, c], plain.numeric[step.slot, c]
        own.neighbour, own.plain = neighbours[c], own.numeric + likelihoods[c]
    if answers or trains_weights(step):
        score(state, table, scratch, step, evidence if answers else evidence[:0])
    for c in range(step.classes):
        likelihoods[c] = scores[c].total if answers else scores[c].plain
