"""Packages stay independent: what each imports is allowed, and declared."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PACKAGES = Path(__file__).parent.parent / "packages"
MAY_IMPORT = {
    "gqa-data": set(),
    "gqa-vocab": {"gqa_data"},
    "gqa-engine": {"gqa_data", "torch"},
    "gqa-eval": {"gqa_data"},
    "gqa-programs": {"gqa_data", "gqa_vocab"},
    "gqa-parser": {"gqa_data", "gqa_engine", "gqa_programs", "gqa_vocab", "torch"},
    "gqa-toy": {"gqa_data", "gqa_programs", "gqa_vocab"},
    "gqa-knowledge": {"gqa_data", "gqa_vocab"},
    "gqa-detect": {"gqa_data", "gqa_engine", "gqa_vocab", "torch"},
    "gqa-vlm": {"gqa_data", "gqa_engine", "torch"},
    "gqa-mac": {"torch"},
    "gqa-msca": {"torch"},
    "gqa-graph": {"torch"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


@pytest.mark.parametrize("package", sorted(PACKAGES.glob("gqa-*")), ids=lambda path: path.name)
def test_a_package_imports_only_what_it_may_and_declares_it(package):
    own = package.name.replace("-", "_")
    found = {name for file in (package / "src").rglob("*.py") for name in imports(file)}
    siblings = {name for name in found if name.startswith("gqa_") and not name.startswith(own)}
    watched = siblings | ({"torch"} & {name.partition(".")[0] for name in found})
    needs = tomllib.loads((package / "pyproject.toml").read_text())["project"]["dependencies"]

    assert watched <= MAY_IMPORT[package.name]  # a sibling's inner module is never allowed
    assert watched <= {re.match(r"[\w-]+", need)[0].replace("-", "_") for need in needs}
    assert (package / "src" / own / "py.typed").exists()


def test_the_light_packages_load_no_torch():
    light = [name.replace("-", "_") for name, may in MAY_IMPORT.items() if "torch" not in may]
    check = f"import sys, {', '.join(light)}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_detectron2_is_imported_in_one_place():
    files = [*PACKAGES.glob("*/src/**/*.py"), *PACKAGES.parent.glob("apps/*/src/**/*.py")]
    users = [file for file in files if any(n.startswith("detectron2") for n in imports(file))]
    assert len(users) == 1


# A part of the app may import its own files, and the parts before it.
APP_ORDER = [
    "errors",
    "parallel",
    "config",
    "data",
    "plan",
    "models",
    "engine",
    "answerers",
    "run",
    "commands",
    "ask",
    "api",
    "explore",
    "study",
    "cli",
    "__main__",
]


def test_the_apps_imports_run_one_way():
    source = PACKAGES.parent / "apps/challenge/src/gqa_challenge"
    for file in set(source.rglob("*.py")) - {source / "__init__.py"}:
        own = file.relative_to(source).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imports(file) if name.startswith("gqa_challenge.")}
        assert used <= set(APP_ORDER[: APP_ORDER.index(own) + 1]), file
