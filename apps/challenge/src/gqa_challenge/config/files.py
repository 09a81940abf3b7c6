"""Configs as TOML files. Their keys are the fields of `Submit`."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from gqa_challenge.config.flags import Experiment, Submit
from gqa_challenge.config.options import checked, flatten
from gqa_challenge.errors import RunError

Flags = TypeVar("Flags", bound=Experiment)
PACKAGED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_config(config: str | Path, kind: type[Flags] = Submit) -> Flags:  # type: ignore[assignment]
    """The settings in a TOML file, or in the packaged config of this name."""
    path = PACKAGED.get(str(config), Path(config))
    if not path.is_file():
        raise RunError(f"{config} is neither a file nor a packaged config ({', '.join(PACKAGED)})")
    try:
        return checked(kind, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RunError(f"{path} is not UTF-8 TOML: {error}") from None
    except RunError as error:
        raise RunError(f"{path}: {error}") from None


def format_config(flags: Submit) -> str:
    """Paths are absolute, so that the file works from any folder."""

    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return list(map(plain, value))
        return str(value.resolve()) if isinstance(value, Path) else value

    tables: dict[str, Any] = {}
    for name, value in flatten(flags):
        *groups, key = name.split(".")
        table = tables
        for group in groups:
            table = table.setdefault(group, {})
        table[key] = plain(value)
    return tomli_w.dumps(tables)
