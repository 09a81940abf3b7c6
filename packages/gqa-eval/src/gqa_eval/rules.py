"""Rules of matching. A rule rewrites both answers, which must then be the same string."""

from collections.abc import Callable
from dataclasses import dataclass

from gqa_eval.errors import EvalError

Rewrite = Callable[[str], str]

_FUNCTION = "applied to both answers"


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    rewrite: Rewrite


def normalized(answer: str) -> str:
    """An answer without its case, outer spaces and final stop."""
    return answer.strip().removesuffix(".").rstrip().lower()


# From the strictest to the most lenient.
RULES = {
    rule.name: rule
    for rule in (
        Rule("exact", "the same string, as on the server", str),
        Rule("llava", "ignores case and final stops", lambda answer: answer.rstrip(".").lower()),
        Rule("normalize", "ignores case, outer spaces and a final stop", normalized),
    )
}


def chosen_rule(rule: str | Rewrite | None, normalize: bool | Rewrite | None) -> Rule | None:
    """The rule that the caller asks for, or None to leave it to the form of the answers."""
    if normalize is not None:
        if rule is not None:
            raise EvalError("give `rule` or `normalize`, not both")
        if callable(normalize) or isinstance(normalize, str):
            rule = normalize
        else:
            rule = "normalize" if normalize else "exact"
    if callable(rule):
        name = getattr(rule, "__name__", type(rule).__name__)
        return Rule(f"function {name}", _FUNCTION, _returning_text(rule))
    if rule is not None and rule not in RULES:
        raise EvalError(f"{rule!r} is not a rule; give one of {', '.join(RULES)}, or a function")
    return None if rule is None else RULES[rule]


def described(name: str) -> str:
    return f"rule {name} ({RULES[name].description if name in RULES else _FUNCTION})"


def most_lenient(*names: str) -> Rule:
    return RULES[max(names, key=list(RULES).index)]


def _returning_text(function: Rewrite) -> Rewrite:
    def rewrite(answer: str) -> str:
        if not isinstance(result := function(answer), str):
            raise EvalError(
                f"a rule must return a string, and gave {result!r:.40} for {answer!r:.40}"
            )
        return result

    return rewrite
