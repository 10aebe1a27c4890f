"""Seeded records with a field of each inferred kind."""

import json
import random

KINDS = "--numeric", "amount", "--text", "note"  # declared, so that a wrong value is refused
_WORDS = {"ok": "thanks for the order see you", "fraud": "urgent gift card wire the order"}


def orders(size, seed=0):
    rng = random.Random(seed)
    return [
        {
            "amount": round(rng.gauss(30 if y == "ok" else 50, 12), 2),
            "country": rng.choice(["DE", "FR", "DE" if y == "ok" else "XX"]),
            "note": " ".join(rng.choices(_WORDS[y].split(), k=5)),
            "y": y,
        }
        for y in rng.choices(["ok", "fraud"], [3, 1], k=size)
    ]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


ORDERS = orders(400)
