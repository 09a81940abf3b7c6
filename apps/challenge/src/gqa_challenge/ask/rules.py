"""What a run may be shown. Features from another extractor would give confident nonsense."""

from gqa_challenge.errors import RunError
from gqa_challenge.plan import Sight
from gqa_challenge.run import Run


def reads_photos(sight: Sight) -> bool:
    """All that the run knows of an image comes from its own Detectron2 detector."""
    own = sight.detector == "detectron2" and sight.regions != "gqa"
    return own and sight.knowledge in ("detected", "regions")


def reads_graphs(sight: Sight) -> bool:
    return sight.regions == "off" and sight.knowledge in ("detected", "ground-truth")


def require_photos(run: Run) -> None:
    if not reads_photos(run.plan.sight):
        needs = "--knowledge detected --detector detectron2 --regions detector"
        raise _refusal(run, "a new photo", needs)


def require_graphs(run: Run) -> None:
    if not reads_graphs(run.plan.sight):
        raise _refusal(
            run, "a scene graph", "--regions off and --knowledge detected or ground-truth"
        )


def _refusal(run: Run, what: str, needs: str) -> RunError:
    sight = run.plan.sight
    ways = {
        "a photo": reads_photos(sight),
        "--scene-graph FILE": reads_graphs(sight),
        "an image id of its data folder": True,
    }
    return RunError(
        f"{run.folder} cannot read {what}: it was trained with {sight}. "
        f"Give it {' or '.join(way for way, works in ways.items() if works)}, "
        f"or train a run with {needs}"
    )
