"""Questions and programs as numbers, and back.

An action is a number: 0 ends the program, then come the templates, then the labels that a
question may leave unsaid (such as `person` for "who"), and then the question's own mentions.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from gqa_programs import Program, ProgramError
from msgspec import Struct
from numpy.typing import NDArray

from gqa_parser.parsing.phrasebook import Mention, Phrasebook, Words, learn_phrasebook
from gqa_parser.parsing.templates import (
    Filled,
    Template,
    labels_of,
    slots,
    to_program,
    to_templates,
    usual_types,
)

END = 0
UNKNOWN = 0
SUFFIXES = 512
_MIN_WORD_COUNT = 3
_MIN_UNSAID_SHARE = 3e-4  # GQA's programs have rarer unsaid labels, but they are hints


class Tables(Struct, frozen=True):
    words: list[str]
    templates: list[Template]
    unsaid: list[str]
    kinds: dict[str, int]
    aliases: dict[str, str]
    types: dict[str, str]


class Encoded(NamedTuple):
    words: NDArray[np.int32]  # (words, 2): the word's number and its suffix's
    mentions: NDArray[np.int32]  # (mentions, 5): start, end, form, kinds, the label's action
    actions: NDArray[np.int32]  # (actions,): empty if the program is not known


class Codec:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.phrasebook = Phrasebook(tables.kinds, tables.aliases)
        self.first_label = 1 + len(tables.templates)
        self.symbols = self.first_label + len(tables.unsaid)
        self.arities = [0, *(len(slots(template)) for template in tables.templates)]
        self._words = {word: number for number, word in enumerate(tables.words, 1)}
        self._templates = {template: number for number, template in enumerate(tables.templates, 1)}
        self._unsaid = {label: n for n, label in enumerate(tables.unsaid, self.first_label)}

    @classmethod
    def learn(cls, examples: Sequence[tuple[Words, Program]], others: Iterable[Words]) -> Self:
        """`others` are questions without programs, which add only their words."""
        labelled = [(words, labels_of(program)) for words, program in examples]
        phrasebook = learn_phrasebook(labelled)
        types = usual_types(program for _, program in examples)
        counts = Counter(word for words in others for word in words)
        templates: dict[Template, None] = {}
        unsaid: Counter[str] = Counter()
        for (words, program), (_, labels) in zip(examples, labelled, strict=True):
            counts.update(words)
            positions = _positions(phrasebook.mentions(words))
            unsaid.update(label for _, label in labels if label not in positions)
            templates.update((s.template, None) for s in to_templates(program, positions, types))
        return cls(
            Tables(
                [word for word, count in counts.items() if count >= _MIN_WORD_COUNT],
                list(templates),
                [label for label, n in unsaid.items() if n >= _MIN_UNSAID_SHARE * len(examples)],
                phrasebook.kinds,
                phrasebook.aliases,
                types,
            )
        )

    def question(self, words: Words, mentions: Sequence[Mention]) -> Encoded:
        """Mentions of one label share the action of the first."""
        numbers = [
            (self._words.get(word, UNKNOWN), zlib.crc32(word[-2:].encode()) % SUFFIXES)
            for word in words
        ]
        actions: dict[str, int] = {}
        rows = [
            (m.start, m.end, m.form, m.kinds, actions.setdefault(m.label, action))
            for action, m in enumerate(mentions, self.symbols)
        ]
        return Encoded(
            np.array(numbers, np.int32),
            np.array(rows, np.int32).reshape(-1, 5),
            np.zeros(0, np.int32),
        )

    def example(self, words: Words, program: Program | None) -> Encoded | None:
        """None if no actions give the program. Without a program, the only action is to end."""
        mentions = self.phrasebook.mentions(words)
        own = {m.label: n for n, m in reversed(list(enumerate(mentions, self.symbols)))}
        steps = to_templates(program, _positions(mentions), self.tables.types) if program else []
        actions = []
        try:
            for template, labels in steps:
                actions.append(self._templates[template])
                actions += [own.get(label) or self._unsaid[label] for label in labels]
        except KeyError:
            return None
        return self.question(words, mentions)._replace(actions=np.array([*actions, END], np.int32))

    def program(self, actions: Sequence[int], mentions: Sequence[Mention]) -> Program | None:
        """None if the actions end at once, or if their steps do not fit together."""
        labels = [*self.tables.unsaid, *(mention.label for mention in mentions)]
        steps = []
        remaining = iter(actions)
        while (action := next(remaining, END)) != END:
            filling = [next(remaining) - self.first_label for _ in range(self.arities[action])]
            template = self.tables.templates[action - 1]
            steps.append(Filled(template, tuple(labels[number] for number in filling)))
        try:
            return to_program(steps, self.tables.types)
        except ProgramError:
            return None


def _positions(mentions: Sequence[Mention]) -> dict[str, int]:
    return {mention.label: mention.start for mention in reversed(mentions)}
