"""Lets commands share options: a parameter that is a dataclass stands for all of its fields.

An option that is not given takes its value from the `--config` file, if that has its name.
"""

import dataclasses
import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

import click

from stream_nb.cli.help_sections import SectionedCommand
from stream_nb.cli.parameters import Option, click_parameter
from stream_nb.errors import SettingsError

_CONFIG = Annotated[
    Path | None,
    Option(metavar="FILE.toml", help="Settings and options. Flags win over it."),
]
# Flags are laid over these entry by entry.
_TABLES = {"fields": dict, "label_map": dict, "costs": dict[str, dict[str, Any]]}


class OptionGroup:
    """The base of a dataclass of options."""

    names: ClassVar[set[str]] = set()  # of the options in all groups
    in_config: dict[str, Any]  # what the config file has besides those: the model's settings

    def __init_subclass__(cls, *, configurable: bool = True) -> None:
        cls.configurable = configurable  # type: ignore[attr-defined]
        if configurable:
            OptionGroup.names |= set(cls.__annotations__)


def with_groups(function: Callable[..., None]) -> click.Command:
    """The command that calls this function. A parameter named `context` gets click's."""
    parameters = inspect.signature(function).parameters
    groups = {
        n: p.annotation for n, p in parameters.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [
        (n, p.annotation, p.default) for n, p in parameters.items() if n not in (*groups, "context")
    ]
    flat += [("config", _CONFIG, None)] if groups else []
    flat += [(f.name, f.type, f.default) for g in groups.values() for f in dataclasses.fields(g)]

    @click.pass_context
    def run(context: click.Context, /, config: Path | None = None, **given: Any) -> None:
        stored = _read(config) if config else {}
        stored = {key: value for key, value in stored.items() if not _overridden(context, key)}
        built = {name: _build(group, given, stored) for name, group in groups.items()}
        function(**given, **built, **({"context": context} if "context" in parameters else {}))

    options = [click_parameter(*each) for each in flat]
    return SectionedCommand(function.__name__, callback=run, params=options, help=function.__doc__)


def _overridden(context: click.Context, name: str) -> bool:
    """Whether an option was typed, even with its default value."""
    source = context.get_parameter_source(name)
    return name in OptionGroup.names and source is not None and source.name == "COMMANDLINE"


def _read(path: Path) -> dict[str, Any]:
    if ":/" in str(path):  # not repeated: a URL may hold a secret
        raise SettingsError("--config takes a file, and not a URL. Download it first.")
    try:
        data = path.read_bytes()
        wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell's `>` writes it
        config = tomllib.loads(data.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeError:
        raise SettingsError(f"The config {path} is not UTF-8. Save it as that.") from None
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the config {path}: {error}.") from None
    config = {key.replace("-", "_"): value for key, value in config.items()}
    for role in ("label", "id", "time", "weight"):
        if type(config.get(role)) is int:  # a column of a file without a header
            config[role] = str(config[role])
    for name, shape in _TABLES.items():
        _converted(name, config.get(name, {}), shape)
    return config


def _converted(name: str, value: Any, shape: Any) -> Any:
    import msgspec

    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise SettingsError(f"In the config, {name} is wrong: {error}.") from None


def _build(group: Any, given: dict[str, Any], stored: dict[str, Any]) -> Any:
    """Takes the group's options out of `given`."""
    values = {}
    for field in dataclasses.fields(group):
        values[field.name] = given.pop(field.name)
        if group.configurable and field.name in stored:
            value = stored[field.name]
            if type(value) is int and str in get_args(get_args(field.type)[0]):
                value = str(value)  # as it would be on the command line
            values[field.name] = _converted(field.name, value, field.type)
    built = group(**values)
    built.in_config = {key: value for key, value in stored.items() if key not in OptionGroup.names}
    return built
