"""Finds, fetches and loads the pretrained models. Only safetensors are read, and no remote code."""

import importlib.util
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from gqa_data import fingerprint
from gqa_engine import format_size

from gqa_detect.errors import DetectError

logger = logging.getLogger(__name__)

MODELS_VARIABLE = "GQA_MODELS"
Family = Literal["siglip", "detr", "bert"]

_WEIGHTS = ("config.json", "model.safetensors")
_TEXT = (*_WEIGHTS, "tokenizer.json", "tokenizer_config.json")
_FILES = {"siglip": _TEXT, "detr": _WEIGHTS, "bert": _TEXT}


class _NotFetched(DetectError):
    """`wanted` has the files of each model that is missing."""

    def __init__(self, wanted: Mapping[str, tuple[str, ...]]) -> None:
        commands = " && ".join(
            f"hf download {name} {' '.join(files)} --local-dir DIR/{Path(name).name}"
            for name, files in wanted.items()
        )
        super().__init__(
            f"{' and '.join(wanted)} could not be fetched from the Hugging Face Hub: check the "
            f"spelling, the network and the disk, or run `{commands}` where there is a network, "
            f"and set {MODELS_VARIABLE}=DIR here"
        )
        self.wanted = wanted


def require_pretrained() -> None:
    """Raises, naming the install command, unless the libraries of the pretrained models exist."""
    for library in ("transformers", "timm", "torchvision"):
        if importlib.util.find_spec(library) is None:
            raise DetectError(
                f"the pretrained models need {library}: run `uv sync` in a checkout of the "
                "repository, or install gqa-detect with its extra, as gqa-detect[pretrained]"
            )


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Otherwise it lists every weight of the tower that is not loaded, under a progress bar."""
    log: Any = importlib.import_module("transformers.utils.logging")
    level, hook = log.get_verbosity(), log.set_tqdm_hook(_hidden_bar)
    log.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        log.set_verbosity(level)
        log.set_tqdm_hook(hook)


def _hidden_bar(factory: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return factory(*arguments, **keywords | {"disable": True})


@dataclass(frozen=True)
class Checkpoint:
    """A model's files on this machine."""

    name: str
    folder: Path
    family: Family

    @property
    def text_width(self) -> int:
        """Of the vectors that `text_vectors` gets from it."""
        config = json.loads((self.folder / "config.json").read_bytes())
        text = config.get("text_config", config)  # a stored config leaves out SigLIP's defaults
        return int(text.get("projection_size") or text.get("hidden_size", 768))

    @cached_property
    def digest(self) -> str:
        """Of the configuration's and the weights' content."""
        from huggingface_hub.constants import HF_ASSETS_CACHE

        files = [self.folder / file for file in _WEIGHTS]
        try:
            return fingerprint(files, memo=Path(HF_ASSETS_CACHE) / "gqa-detect")
        except OSError:  # the cache of digests is read-only
            return fingerprint(files)

    def require(self, digest: str) -> None:
        if self.digest != digest:
            raise DetectError(
                f"{self.folder} holds other weights than the {self.name} that these detectors were "
                f"made with (digest {self.digest}, not {digest}): restore those, or train again"
            )

    def load(self, model_class: Any, dtype: torch.dtype) -> Any:
        """The model, frozen. `model_class` may be one tower of the checkpoint."""
        from safetensors import SafetensorError

        try:
            with quiet_transformers(), torch.random.fork_rng([]):
                model, report = model_class.from_pretrained(
                    self.folder, dtype=dtype, use_safetensors=True, trust_remote_code=False,
                    local_files_only=True, output_loading_info=True,
                )  # fmt: skip
        except (OSError, RuntimeError, ValueError, SafetensorError) as error:
            cause = str(error).partition("\n")[0]
            raise DetectError(f"{self.folder} is damaged ({cause}): fetch it again") from error
        if missing := report["missing_keys"]:
            raise DetectError(f"{self.folder} lacks weights, such as {min(missing)}")
        return model.eval().requires_grad_(False)


def find_checkpoint(name: str, family: Family, *others: Family) -> Checkpoint:
    """Looks in the folder `name`, under $GQA_MODELS, in the Hub's cache, and last on the Hub."""
    require_pretrained()
    places = [Path(name)]
    if root := os.environ.get(MODELS_VARIABLE):
        places.append(Path(root) / Path(name).name)
    folder = next(filter(Path.is_dir, places), None) or _from_hub(name, _FILES[family])
    for file in _FILES[family]:
        if not (folder / file).is_file():
            raise DetectError(f"{folder} has no {file}, which a {family} model needs")
    try:
        found = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (ValueError, KeyError, TypeError) as error:
        raise DetectError(f"{folder}/config.json names no model_type: fetch it again") from error
    if found not in (family, *others):
        needed = " or ".join((family, *others))
        raise DetectError(f"{name} is a model of type {found}, where {needed} is needed")
    return Checkpoint(name, folder, found)


def find_checkpoints(names: Mapping[Family, str]) -> dict[str, Checkpoint]:
    """A model of each family. Without a network, one error names all that must be fetched."""
    found: dict[str, Checkpoint] = {}
    wanted: dict[str, tuple[str, ...]] = {}
    for family, name in names.items():
        try:
            found[family] = find_checkpoint(name, family)
        except _NotFetched as error:
            wanted |= error.wanted
            cause = error.__cause__
    if wanted:
        raise _NotFetched(wanted) from cause
    return found


def _from_hub(name: str, files: tuple[str, ...]) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import HFValidationError

    try:
        cached = [hub.try_to_load_from_cache(name, file) for file in files]
    except HFValidationError as error:
        raise DetectError(
            f"{name} is neither a folder nor a name on the Hugging Face Hub; if the folder has "
            f"moved, set {MODELS_VARIABLE} to the folder that holds it"
        ) from error
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    try:
        planned = hub.snapshot_download(name, allow_patterns=list(files), dry_run=True)
        size = sum(file.file_size or 0 for file in planned if file.will_download)
        logger.warning("Downloading %s from the Hugging Face Hub: %s", name, format_size(size))
        return Path(hub.snapshot_download(name, allow_patterns=list(files)))
    except Exception as error:  # the HTTP client's errors share no base with the Hub's own
        raise _NotFetched({name: files}) from error
