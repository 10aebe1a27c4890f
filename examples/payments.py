"""Sends 150 days of made-up payments and chargebacks: `payments.py PAYMENTS_URL CHARGEBACKS_URL`.

One payment in ten is not sent, but printed with its outcome, as a set to check a model on.
"""

import json
import random
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from kafka import KafkaProducer

Message = dict[str, object]

START = datetime(2025, 1, 1, tzinfo=UTC)
DAYS, EACH_DAY = 150, 200
TRADES = [5411, 5812, 5541, 5732, 5947]  # groceries, restaurants, fuel, electronics, gifts


def payment(rng: random.Random, number: int, time: datetime, fraud: bool) -> Message:
    (trade,) = rng.choices(TRADES, [1, 1, 2, 8, 8] if fraud else [20, 12, 8, 2, 1])
    amount, card = round(rng.lognormvariate(5 if fraud else 3.4, 0.9), 2), rng.randrange(8000)
    return {
        "payment_id": f"p{number}",
        "ts": time.isoformat(),
        "amount": amount,
        "card": {"id": f"c{card}", "bin": 400_000 + card % 50},
        "abroad": rng.random() < (0.6 if fraud else 0.1),
        "merchant": {"id": trade * 100 + rng.randrange(100), "mcc": trade},
        "verified": rng.random() < (0.15 if fraud else 0.7),
        "items": [{"price": amount, "qty": 1}],
    }


def send(url: str, messages: Iterable[Message]) -> None:
    address = urlsplit(url)
    with KafkaProducer(bootstrap_servers=address.netloc, linger_ms=50) as producer:
        for message in messages:
            key = str(message["payment_id"]).encode()
            producer.send(address.path.strip("/"), json.dumps(message).encode(), key)


def main(payments_url: str, chargebacks_url: str) -> None:
    rng = random.Random(1)
    payments: list[Message] = []
    chargebacks: list[Message] = []
    for number in range(DAYS * EACH_DAY):
        time = START + timedelta(days=number / EACH_DAY)
        fraud = rng.random() < (0.025 if time.hour < 6 else 0.005)
        event = payment(rng, number, time, fraud)
        if number % 10 == 0:
            print(json.dumps(event | {"outcome": "fraud" if fraud else "ok"}))
            continue
        payments.append(event)
        if fraud or rng.random() < 0.001:
            disputed = time + timedelta(days=rng.triangular(2, 45, 10))
            chargebacks.append({"payment_id": f"p{number}", "ts": disputed.isoformat()})
            if not fraud:
                reversed_at = disputed + timedelta(days=7)
                chargebacks.append(
                    chargebacks[-1] | {"ts": reversed_at.isoformat(), "outcome": "ok"}
                )
    now = time.isoformat()
    in_order = sorted(chargebacks, key=lambda message: str(message["ts"]))
    send(payments_url, payments)
    send(chargebacks_url, [message for message in in_order if str(message["ts"]) <= now])


if __name__ == "__main__":
    main(*sys.argv[1:])
