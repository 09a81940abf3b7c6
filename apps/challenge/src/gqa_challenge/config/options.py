"""Options over a preset, and the check of any settings against their types."""

from collections.abc import Iterator, Mapping
from dataclasses import field, fields, is_dataclass, make_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from tyro.conf import arg

from gqa_challenge.errors import RunError

T = TypeVar("T")


def default(text: str) -> object:
    """Says in the help what an unset flag means, in place of "default: None"."""
    return arg(help_behavior_hint=f"(default: {text})")


def options_of(config: type) -> type:
    """A subclass in which every field may be None, which means that the preset decides."""
    specs: list[Any] = []
    for name, hint in get_type_hints(config, include_extras=True).items():
        if is_dataclass(hint) and isinstance(hint, type):
            specs.append((name, nested := options_of(hint), field(default=nested())))
        else:
            specs.append((name, Annotated[hint | None, default("the preset's")], None))
    namespace = {"__post_init__": lambda _: None, "__doc__": " "}
    return make_dataclass(
        config.__name__, specs, bases=(config,), namespace=namespace, frozen=True, kw_only=True
    )


def members(values: Any) -> dict[str, Any]:
    """The items of a mapping or of a dataclass. `vars` misses the defaults of a decoded one."""
    if isinstance(values, Mapping):
        return dict(values)
    return {each.name: getattr(values, each.name) for each in fields(values)}


def with_options(config: T, options: Any) -> T:
    changes = {name: value for name, value in members(options).items() if value is not None}
    for name, value in changes.items():
        if is_dataclass(value):
            changes[name] = with_options(getattr(config, name), value)
    return replace(config, **changes)  # type: ignore[type-var]


def flatten(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted name and the value of every setting that is not None."""
    for name, value in members(values).items():
        if is_dataclass(value) or isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def checked(kind: type[T], values: Any, prefix: str = "") -> T:
    """Settings of class `kind`, from an instance or a mapping, with each value of its type.

    A string serves for a path, a list for a tuple, and one value for a tuple of one.
    """
    if not (is_dataclass(values) or isinstance(values, Mapping)):
        raise RunError(f"{prefix.rstrip('.')} is a group of settings, not {values!r}")
    given = members(values)
    hints, plain = get_type_hints(kind, include_extras=True), get_type_hints(kind)
    for name, value in given.items():
        if name not in hints:
            known = ", ".join(each.name for each in fields(kind))  # type: ignore[arg-type]
            raise RunError(f"there is no setting {prefix}{name}; choose from {known}")
        if is_dataclass(plain[name]):
            given[name] = checked(plain[name], value, f"{prefix}{name}.")
            continue
        is_tuple = any(get_origin(h) is tuple for h in (plain[name], *get_args(plain[name])))
        if is_tuple and isinstance(value, str | Path | int | float):
            value = (value,)
        try:
            given[name] = msgspec.convert(value, hints[name], dec_hook=lambda to, x: to(x))
        except msgspec.ValidationError as error:
            raise RunError(f"{flag(prefix + name)} cannot be {value!r}: {error}") from None
    return kind(**given)
