"""The adaptive loop. It runs after the plain model's, and answers in its place while it leads."""

from typing import Any

from stream_nb.adaptive.features import CueTable, most_rows
from stream_nb.adaptive.learning import learn
from stream_nb.adaptive.memory import Memory, Scratch
from stream_nb.adaptive.reading import read
from stream_nb.adaptive.scoring import score
from stream_nb.model.count_loop import DONE, NEEDS_ROOM, NEEDS_SCRATCH, OVER_BUDGET
from stream_nb.model.rows import Rows
from stream_nb.native.arrays import NONE, Array
from stream_nb.native.decorators import inlined, kernel


@kernel
def run(
    memory: Memory,
    table: CueTable,
    scratch: Scratch,
    roles: Array,
    budget: int,
    start: int,
    rows: Rows,
    fits: Array,
    likelihoods: Array,
    evidence: Array,
) -> tuple[int, int, int, int]:
    """Every row to learn must have a slot. Returns what `count_loop.run` does."""
    for row in range(start, len(rows.steps)):
        step, size = rows.steps[row], 0
        if step.slot == NONE:
            continue
        classes = max(step.classes, step.label + 1)
        for cell in rows.cells[row]:
            size += cell[1] - cell[0]
        if size > len(scratch.terms):
            return NEEDS_SCRATCH, row, size, classes
        cues = read(memory.fields, table, scratch, roles, rows, row)
        most = most_rows(budget, classes)
        room = 0 if step.label == NONE else min(cues, most)
        if table.head[0].size + room > len(table.keys) or classes > table.cells.shape[1]:
            return NEEDS_ROOM, row, room, classes
        _answer(memory, table, scratch, step, fits[step.slot], likelihoods[step.slot], evidence)
        if step.label != NONE:
            learn(memory, table, scratch, cues, room, step)
            if table.head[0].size > most:
                return OVER_BUDGET, row + 1, 0, classes
    return DONE, len(rows.steps), 0, 0


@inlined
def _answer(
    memory: Memory,
    table: CueTable,
    scratch: Scratch,
    step: Any,
    fits: Array,
    likelihoods: Array,
    evidence: Array,
) -> None:
    scores, leads = scratch.scores, memory.stream[0].lead > 0
    for c in range(step.classes):
        scores[c].fit, scores[c].plain = fits[c], likelihoods[c]
    if leads or step.label != NONE:
        score(memory, table, scratch, step, evidence if leads else evidence[:0])
    if leads:
        for c in range(step.classes):
            likelihoods[c] = scores[c].total
