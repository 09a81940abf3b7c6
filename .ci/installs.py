"""Installs the committed project as outsiders would, and uses it away from the checkout.

Each package goes alone into a new environment, from its git URL, and runs its README's example.
The app runs `gqa submit`, once from the git URL and once from wheels.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIGHT = {"gqa-data", "gqa-eval", "gqa-knowledge", "gqa-programs", "gqa-toy", "gqa-vocab"}
EXTRAS = {"gqa-vocab": "[wordnet]"}


def run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def project(folder: Path, *requirements: str | Path) -> Path:
    """Another project, which depends on these. Returns the folder of its commands."""
    folder.mkdir()
    run(folder, "uv", "init", "-q", "--bare", "--name=outsider", "--python", sys.executable)
    run(folder, "uv", "add", "-q", f"--constraints={folder.parent / 'pins.txt'}", *requirements)
    return folder / ".venv/bin"


def from_git(name: str, member: Path) -> str:
    url = f"git+{ROOT.as_uri()}#subdirectory={member.relative_to(ROOT)}"
    return f"{name}{EXTRAS.get(name, '')} @ {url}"


def check_package(member: Path, scratch: Path) -> None:
    folder = scratch / member.name
    commands = project(folder, from_git(member.name, member))
    example = re.findall(r"```python\n(.*?)```", (member / "README.md").read_text(), re.DOTALL)[0]
    run(folder, commands / "python", "-c", example)
    if member.name in LIGHT and any(folder.glob(".venv/lib/*/site-packages/torch")):
        sys.exit(f"{member.name} brought torch")


def check_app(folder: Path, *requirements: str | Path) -> None:
    commands = project(folder, *requirements)
    run(folder, commands / "gqa-toy", "world", "--images=20")
    run(
        folder,
        commands / "gqa",
        "submit",
        "--data=world",
        "--epochs=1",
        "--out=run",
        "--cache=cache",
    )
    questions = "world/questions/submission_all_questions.json"
    run(folder, commands / "gqa-eval", "check", questions, "run/submission.json")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # The workspace's own versions are in uv's cache already, so nothing large is fetched again.
        pins = "--no-emit-workspace", "--no-hashes", "--no-dev", f"--output-file={scratch}/pins.txt"
        run(ROOT, "uv", "export", "-q", *pins)
        for member in sorted(ROOT.glob("packages/gqa-*")):
            check_package(member, scratch)
            print(f"{member.name} installs alone and runs its example", flush=True)
        check_app(scratch / "from-git", from_git("gqa-challenge", ROOT / "apps/challenge"))
        print("gqa submit runs from a git URL", flush=True)
        run(ROOT, "uv", "build", "-q", "--all-packages", "--wheel", "--out-dir", scratch / "dist")
        wheels = [w for w in scratch.glob("dist/*.whl") if not w.name.startswith("gqa_workspace")]
        check_app(scratch / "from-wheels", *wheels)
        print("gqa submit runs from wheels")


if __name__ == "__main__":
    main()
