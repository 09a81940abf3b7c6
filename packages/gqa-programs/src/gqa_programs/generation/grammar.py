"""The grammar: which types of question to ask, how often, and in which words."""

import re
import tomllib
from importlib import resources
from pathlib import Path
from string import Formatter
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from gqa_programs.errors import ProgramError

_VERSION = 1
_ALTERNATIVES = re.compile(r"\[([^\[\]]*)\]")

_Share = Annotated[float, Meta(ge=0, le=1)]
_Words = Annotated[list[str], Meta(min_length=1)]


class References(Struct, forbid_unknown_fields=True):
    """How often a reference takes each form; `grammar.toml` explains them."""

    category: _Share
    pronoun: _Share
    attribute: _Share
    relation: _Share
    position: _Share
    variation: _Share


class TypeEntry(Struct, forbid_unknown_fields=True):
    weight: Annotated[float, Meta(gt=0, le=1e9)]
    wordings: _Words


class Wording(NamedTuple):
    needs: frozenset[str]  # the slots that a question must fill to use it
    forms: list[str]  # format strings, one for each combination of alternatives


class Grammar(Struct, forbid_unknown_fields=True):
    version: int
    references: References
    types: Annotated[dict[str, TypeEntry], Meta(min_length=1)]
    complete_edges: bool = False
    categories: dict[str, _Words] = {}
    aliases: dict[str, _Words] = {}
    verbs: dict[str, str] = {}
    how: dict[str, _Words] = {}
    rewrites: list[tuple[str, str, _Share]] = []
    macros: dict[str, str] = {}

    def wordings(self, type_name: str) -> list[Wording]:
        return [self._expanded(text) for text in self.types[type_name].wordings]

    def _expanded(self, text: str) -> Wording:
        for name, replacement in self.macros.items():
            text = text.replace(f"<{name}>", replacement)
        try:
            fields = [field for _, field, _, _ in Formatter().parse(text) if field is not None]
        except ValueError as error:
            raise ProgramError(f"the wording {text!r} is malformed: {error}") from error
        return Wording(frozenset(field.partition(".")[0] for field in fields), _forms(text))


def load_grammar(path: str | Path | None = None) -> Grammar:
    """The built-in grammar, or the file that replaces it."""
    source = Path(path) if path else resources.files(__package__) / "grammar.toml"
    try:
        grammar = msgspec.convert(tomllib.loads(source.read_text(encoding="utf-8-sig")), Grammar)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ProgramError(f"{source} is not a grammar in UTF-8 TOML: {error}") from error
    if grammar.version != _VERSION:
        raise ProgramError(
            f"{source}: has version {grammar.version}; this release reads {_VERSION}"
        )
    return grammar


def _forms(text: str) -> list[str]:
    """Every way to choose the alternatives, which may be nested."""
    found = _ALTERNATIVES.search(text)
    if found is None:
        return [text]
    before, after = text[: found.start()], text[found.end() :]
    return [form for option in found[1].split("|") for form in _forms(before + option + after)]
