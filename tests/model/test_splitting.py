"""Prose is split 64 bytes at a time. This holds it to a definition that reads one character."""

import itertools
from collections import Counter

from hypothesis import example, given
from hypothesis import strategies as st

from stream_nb.model import terms

PIECES = [
    *map(chr, range(128)),
    *"éяß€☺文字ก’，",
    "𠀀",
    "word ",
    "a" * 31,
    "b" * 63,
    "я" * 30,
    " " * 60,
]


def by_character(text):
    roles = terms.character_roles()
    for role, group in itertools.groupby(text, lambda character: roles[ord(character)]):
        run = "".join(group)
        if role == roles[ord("a")]:
            yield run
        elif role != terms.GAP:
            for i, character in enumerate(run):
                if i and role == roles[ord("文")]:
                    yield run[i - 1 : i + 1]
                yield character


@given(st.lists(st.sampled_from(PIECES) | st.sampled_from(PIECES[128:]), max_size=60).map("".join))
@example("".join(f"a{chr(code)}b " for code in range(128)))
@example("".join(" " * gap + "x" * size for gap in (1, 2, 63, 64) for size in (1, 62, 63)))
@example(" " + "x" * 63)
@example("x" * 64)
def test_prose_gives_the_tokens_of_the_definition_in_order(text):
    assert [*terms.tokens_of(text.encode()).items()] == [*Counter(by_character(text)).items()]


def test_ready_tokens_of_any_length_are_read_back():
    tokens = {"x" * size: 1 + size % 2 for size in (1, 2, 63, 64, 65, 128, 129, 300)}
    assert terms.tokens_of(terms.tokens_cell(tokens.items())) == tokens


def test_a_last_token_without_its_mark_ends_with_the_cell():
    assert terms.tokens_of(b"\xffone\xfetwo") == {"one": 1, "two": 1}
