"""The logical types of Avro, Connect and Debezium, turned into numbers and ISO 8601 text."""

import binascii
import json
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

Converter = Callable[[Any], Any]

MILLIS, MICROS, NANOS = 10**3, 10**6, 10**9  # in a second

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCAL_EPOCH = _EPOCH.replace(tzinfo=None)
_EPOCH_DAY = _EPOCH.toordinal()
_DECIMALS = ("decimal", "org.apache.kafka.connect.data.Decimal")


def converter_for(name: object, parameters: Mapping[str, Any]) -> Converter | None:
    """The converter of a logical type. None if its values need none."""
    if name in _DECIMALS:
        return partial(decimal, int(parameters.get("scale", 0)))
    return _CONVERTERS.get(str(name))


def decimal(scale: int, value: bytes | str | float) -> float:
    """From an integer's bytes, big-endian and signed, or their base64, or from a number."""
    if isinstance(value, str):
        value = binascii.a2b_base64(value, strict_mode=True)
    if isinstance(value, bytes):
        unscaled = int.from_bytes(value, signed=True)
        value = float(f"{unscaled}e{-scale}") if scale else unscaled  # a long id keeps its digits
    return int(value) if value == int(value) else value


def timestamp(per_second: int, ticks: int, epoch: datetime = _EPOCH) -> str | None:
    """None outside the years 1 to 9999, where databases put "never" and "infinity"."""
    try:
        return (epoch + timedelta(0, 0, ticks * MICROS // per_second)).isoformat()
    except OverflowError:
        return None


def time_of_day(per_second: int, ticks: int) -> str:
    """As 09:30:00. MySQL's times can be negative, and longer than a day."""
    seconds, micros = divmod(abs(ticks) * MICROS // per_second, MICROS)
    text = f"{'-' * (ticks < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{micros:06}" if micros else text


def _date(days: int) -> str | None:
    day = _EPOCH_DAY + days
    return date.fromordinal(day).isoformat() if 1 <= day <= date.max.toordinal() else None


_CONVERTERS: dict[str, Converter] = {
    "date": _date,
    "time-millis": partial(time_of_day, MILLIS),
    "time-micros": partial(time_of_day, MICROS),
    "timestamp-millis": partial(timestamp, MILLIS),
    "timestamp-micros": partial(timestamp, MICROS),
    "timestamp-nanos": partial(timestamp, NANOS),
    "local-timestamp-millis": partial(timestamp, MILLIS, epoch=_LOCAL_EPOCH),
    "local-timestamp-micros": partial(timestamp, MICROS, epoch=_LOCAL_EPOCH),
    "local-timestamp-nanos": partial(timestamp, NANOS, epoch=_LOCAL_EPOCH),
    "org.apache.kafka.connect.data.Date": _date,
    "org.apache.kafka.connect.data.Time": partial(time_of_day, MILLIS),
    "org.apache.kafka.connect.data.Timestamp": partial(timestamp, MILLIS),
    "io.debezium.data.VariableScaleDecimal": lambda parts: decimal(parts["scale"], parts["value"]),
    "io.debezium.time.Date": _date,
    "io.debezium.time.Time": partial(time_of_day, MILLIS),
    "io.debezium.time.MicroTime": partial(time_of_day, MICROS),
    "io.debezium.time.NanoTime": partial(time_of_day, NANOS),
    "io.debezium.time.Timestamp": partial(timestamp, MILLIS),
    "io.debezium.time.MicroTimestamp": partial(timestamp, MICROS),
    "io.debezium.time.NanoTimestamp": partial(timestamp, NANOS),
}


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return binascii.b2a_base64(value, newline=False).decode()
    return str(value)


# Unlike msgspec, it keeps an infinite number, so that the record is refused as from any source.
to_json = json.JSONEncoder(default=_as_text, ensure_ascii=False, separators=(",", ":")).encode
