"""Fixtures that the tests of every package share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real GQA samples, which is no part of the repository."""
    folder = Path(os.environ.get("GQA_SHARED_DATA", Path(__file__).parent.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("real GQA samples are absent: point GQA_SHARED_DATA at them")
    return folder


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """A folder with a tiny SigLIP and a tiny DETR of random weights."""
    import tokenizers
    import torch
    import transformers as tf

    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    tower["num_attention_heads"] = 2
    letters = {letter: i for i, letter in enumerate("_ .abcdefghijklmnopqrstuvwxyz")}
    text = {"vocab_size": len(letters), "max_position_embeddings": 32, "pad_token_id": 0}
    text |= {"bos_token_id": None, "eos_token_id": None}
    vision = {"image_size": 64, "patch_size": 8}
    config = tf.SiglipConfig(text_config=tower | text, vision_config=tower | vision)
    tf.SiglipModel(config).save_pretrained(root / "siglip")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    tf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="_").save_pretrained(
        root / "siglip"
    )
    resnet = tf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[1, 2, 3, 4]
    )
    config = tf.DetrConfig(
        backbone_config=resnet, d_model=16, encoder_layers=1, decoder_layers=1, num_queries=5,
        encoder_ffn_dim=16, decoder_ffn_dim=16, encoder_attention_heads=2,
        decoder_attention_heads=2, id2label={0: "dog", 1: "bus"},
    )  # fmt: skip
    tf.DetrForObjectDetection(config).save_pretrained(root / "detr")
    return root
