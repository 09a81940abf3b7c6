"""Vectors of words and phrases, from SigLIP's text tower or from a BERT model."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from gqa_data import fingerprint
from gqa_engine import Hardware, Precision, progress

from gqa_detect.config import PretrainedSettings
from gqa_detect.data.boxes import Floats
from gqa_detect.errors import DetectError
from gqa_detect.pretrained.cache import Cache
from gqa_detect.pretrained.hub import Checkpoint, find_checkpoint, quiet_transformers

logger = logging.getLogger(__name__)

_BATCH = {"cpu": 16, "cuda": 512}


def text_checkpoint(model: str) -> Checkpoint:
    """The files of a model that `text_vectors` takes, which are downloaded on first use."""
    return find_checkpoint(model, "siglip", "bert")


def text_vectors(
    texts: Sequence[str],
    model: str = PretrainedSettings.siglip,
    *,
    device: str | torch.device = "cpu",
    precision: Precision = "auto",
    cache: str | Path | None = None,
) -> Floats:
    """(texts, width) vectors of unit length. `cache` is a folder that keeps them for a later call.

    They share a large common part, so subtract their mean before using them as embeddings.
    """
    if isinstance(texts, str) or not texts:
        raise DetectError("text_vectors takes a list of one text or more")
    checkpoint, hardware = text_checkpoint(model), Hardware.choose(device, precision)
    inputs = fingerprint(checkpoint.digest, hardware.bfloat16, sys.modules[__name__])
    store, distinct = Cache(cache, "text-vectors", inputs), sorted({t.lower() for t in texts})
    if (found := store.get(key := fingerprint(distinct))) is None:
        store.put(key, found := {"vectors": _encode(distinct, checkpoint, hardware)})
    row = {text: index for index, text in enumerate(distinct)}
    return np.asarray(found["vectors"][[row[text.lower()] for text in texts]], np.float32)


@torch.no_grad()
def _encode(texts: list[str], checkpoint: Checkpoint, hardware: Hardware) -> Floats:
    from transformers import AutoTokenizer, BertModel, SiglipTextModel

    siglip = checkpoint.family == "siglip"
    tower = checkpoint.load(SiglipTextModel if siglip else BertModel, hardware.dtype)
    tower.to(hardware.device)
    with quiet_transformers():
        tokenizer = AutoTokenizer.from_pretrained(
            checkpoint.folder, trust_remote_code=False, local_files_only=True
        )
    # SigLIP was trained on padding that it attends to, and computes with those positions.
    padding, length = "max_length" if siglip else "longest", tower.config.max_position_embeddings
    size, vectors = _BATCH[hardware.device.type], []
    starts = range(0, len(texts), size)
    for start in progress(starts, "Encoding text", len(starts), logger):
        tokens = tokenizer(
            texts[start : start + size],
            padding=padding, truncation=True, max_length=length, return_tensors="pt",
        ).to(hardware.device)  # fmt: skip
        if siglip:
            pooled = tower(tokens["input_ids"]).pooler_output
        else:  # over the tokens, as sentence-transformers does
            states = tower(**tokens).last_hidden_state
            pooled = (states * tokens["attention_mask"][..., None]).sum(1)
        vectors.append(pooled.float().cpu())
    return torch.nn.functional.normalize(torch.cat(vectors), dim=1).numpy()
