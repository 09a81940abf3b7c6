"""Makes the README's picture of `gqa explore`, from a run on the toy world.

    uv run docs/screenshot.py RUN

It needs Chromium on PATH. It prints the scores that the picture shows.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tyro
from playwright.sync_api import sync_playwright


def main(
    run: Path,
    /,
    out: Path = Path(__file__).parent / "images/explore.png",
    view: str = "structural=query&semantic=rel&step=program.2",
) -> None:
    """Take a screenshot of a toy run in the explorer.

    Args:
        run: The folder that `gqa submit` wrote.
        out: The picture, which is replaced.
        view: The part of the page's address after the question mark.
    """
    if not (chromium := shutil.which("chromium")):
        sys.exit("chromium is not on PATH")
    with exploring(run) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        overview = page.request.get(f"{address}/api/run").json()
        if not overview["toy"]:
            sys.exit(f"{run} is not a toy run, and GQA's photos may not be committed")
        if any(split["afresh"] for split in overview["splits"]):
            sys.exit(f"{run} was scored on another toy world; train it again")
        page.goto(f"{address}/?{view}")
        for part in "#verdict", "#photo", "summary":
            page.locator(part).first.wait_for()
        page.screenshot(path=out)
        print(f"{out}: {'; '.join(page.locator('#splits span').all_inner_texts())}")


@contextmanager
def exploring(run: Path) -> Iterator[str]:
    """The address of `gqa explore` on a free port."""
    command = [sys.executable, "-m", "gqa_challenge", "explore", str(run), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = (re.search(r" at (http://\S+)", line) for line in server.stdout or ())
            if not (found := next(filter(None, lines), None)):
                sys.exit(server.wait())
            yield found[1]
        finally:
            server.terminate()


if __name__ == "__main__":
    tyro.cli(main)
