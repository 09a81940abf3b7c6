"""The model-labelled table of what WordNet cannot decide, and a user's additions to it."""

import os
import tomllib
from importlib import resources
from pathlib import Path
from typing import TypeVar

import msgspec

from gqa_vocab.errors import VocabError
from gqa_vocab.tokens import clean_label
from gqa_vocab.vocabulary import AttributeGroup, PredicateGroup

TABLE_VERSION = 1

Names = dict[str, str | list[str]]
Group = TypeVar("Group", AttributeGroup, PredicateGroup)


class Senses(msgspec.Struct, forbid_unknown_fields=True):
    """What labels mean. `senses.toml` explains each field."""

    means: Names = {}
    is_a: Names = {}
    covers: Names = {}
    excludes: Names = {}


class Table(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    invariant: list[str] = []
    singulars: dict[str, str] = {}
    imitations: list[str] = []
    objects: Senses = msgspec.field(default_factory=Senses)
    attributes: Senses = msgspec.field(default_factory=Senses)
    attribute_groups: dict[AttributeGroup, list[str]] = {}
    predicate_groups: dict[PredicateGroup, list[str]] = {}


def listed(value: str | list[str]) -> list[str]:
    """A table's value as a list, whether it was written as one or not."""
    return [clean_label(item) for item in ([value] if isinstance(value, str) else value)]


def load_table(extra: str | os.PathLike[str] | None = None) -> Table:
    """The built-in table. Where the file `extra` speaks of the same label, it wins."""
    table = Table(TABLE_VERSION)
    _extend(table, (resources.files(__package__) / "senses.toml").read_bytes(), "senses.toml")
    if extra is not None:
        _extend(table, Path(extra).read_bytes(), str(extra))
    return table


def _extend(table: Table, content: bytes, source: str) -> None:
    try:
        fields = tomllib.loads(content.decode("utf-8-sig"))
        if fields.get("version") != TABLE_VERSION:
            raise VocabError(
                f"{source}: unknown sense table version {fields.get('version')!r}; "
                f"this gqa-vocab reads tables that start with `version = {TABLE_VERSION}`"
            )
        new = msgspec.convert(fields, Table)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise VocabError(f"{source} is not a sense table in UTF-8 TOML: {error}") from error

    table.imitations += listed(new.imitations)
    table.singulars |= {word: word for word in listed(new.invariant)}
    table.singulars |= {clean_label(k): clean_label(v) for k, v in new.singulars.items()}
    for old, added in ((table.objects, new.objects), (table.attributes, new.attributes)):
        # A label that is defined again keeps nothing of its earlier definition.
        for label in map(clean_label, [*added.means, *added.is_a]):
            old.means.pop(label, None)
            old.is_a.pop(label, None)
        for field in Senses.__struct_fields__:
            getattr(old, field).update(
                (clean_label(k), v) for k, v in getattr(added, field).items()
            )
    _regroup(table.attribute_groups, new.attribute_groups)
    _regroup(table.predicate_groups, new.predicate_groups)


def _regroup(groups: dict[Group, list[str]], added: dict[Group, list[str]]) -> None:
    for group, labels in added.items():
        moved = listed(labels)
        for other, members in groups.items():
            groups[other] = [label for label in members if label not in moved]
        groups.setdefault(group, []).extend(moved)
