"""click's options and arguments, made from annotations: `Annotated[int, Option(min=1)]`."""

from dataclasses import dataclass
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click


@dataclass
class Argument:
    """Marks a parameter that takes all the words that belong to no option."""

    metavar: str
    help: str
    show_default: bool = False

    def build(self, name: str, _kind: Any, default: Any) -> click.Parameter:
        return click.Argument(
            [name],
            metavar=self.metavar,
            help=self.help,
            nargs=-1,
            required=default is Parameter.empty,
            callback=_as_list,
        )


class Option:
    """Marks a parameter as an option. Without `flags`, it is named after the parameter."""

    def __init__(
        self,
        *flags: str,
        help: str,  # noqa: A002 - these are click's names
        metavar: str | None = None,
        min: float | None = None,  # noqa: A002
        max: float | None = None,  # noqa: A002
        show_default: bool = True,
    ) -> None:
        self._flags = flags
        self._range: tuple[Any, Any] = min, max
        self._shown: dict[str, Any] = {"help": help, "metavar": metavar}
        self._shown["show_default"] = show_default

    def build(self, name: str, kind: Any, default: Any) -> click.Parameter:
        given: dict[str, Any] = {}
        if get_origin(kind) in (Union, UnionType):
            (kind,) = set(get_args(kind)) - {NoneType}
        if kind is bool:
            given["is_flag"] = True
        elif get_origin(kind) is list:
            given |= {"multiple": True, "callback": _as_list}
        elif get_origin(kind) is Literal:
            given["type"] = click.Choice(get_args(kind))
        elif self._range != (None, None):
            given["type"] = (click.IntRange if kind is int else click.FloatRange)(*self._range)
        else:
            given["type"] = kind
        given |= {"required": True} if default is Parameter.empty else {"default": default}
        flags = self._flags or [f"--{name.replace('_', '-')}"]
        return click.Option([name, *flags], **self._shown, **given)


def click_parameter(name: str, annotation: Any, default: Any) -> click.Parameter:
    kind, marker = get_args(annotation)
    built: click.Parameter = marker.build(name, kind, default)
    return built


def _as_list(_context: object, _parameter: object, values: tuple[str, ...]) -> list[str] | None:
    return list(values or ()) or None
