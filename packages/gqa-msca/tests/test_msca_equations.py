"""The branch against a float64 numpy calculation, one question at a time."""

import numpy as np
import pytest
import torch
from gqa_msca import MscaBranch, MscaConfig


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(weights, name, inputs):
    w, u = weights[f"{name}.weight_ih_l0"], weights[f"{name}.weight_hh_l0"]
    bias = weights[f"{name}.bias_ih_l0"] + weights[f"{name}.bias_hh_l0"]
    h = c = np.zeros(u.shape[1])
    states = []
    for x in inputs:
        i, f, g, o = np.split(w @ x + u @ h + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return np.array(states)


def bilstm(weights, name, inputs):
    back = lstm(weights, f"{name}.back", inputs[::-1])[::-1]
    return np.hstack([lstm(weights, f"{name}.ahead", inputs), back])


def normed(states):
    return (states - states.mean(-1, keepdims=True)) / np.sqrt(states.var(-1, keepdims=True) + 1e-5)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def affine(weights, name, inputs):
    return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def by_the_equations(weights, config, question, rows, sample):
    if not len(rows):
        rows = weights["empty"][None]
    if config.frames:
        rows = unit(rows)
        if sample is not None:
            variance = unit(sample).var(0)
            rows = (rows - unit(sample).mean(0)) / np.sqrt(variance + variance.mean() / 100)
        rows = np.tanh(affine(weights, "stem.linear", rows))
    q, c = bilstm(weights, "encoder", question), bilstm(weights, "encoder", rows)
    half = config.dim // 2
    summary = np.concatenate([q[-1, :half], q[0, half:]])
    if config.residual:
        skip = weights.get("encoder.skip.weight", np.eye(config.dim)).T
        q, c = q + question @ skip, c + rows @ skip
    if config.state_norm:
        q, c, summary = normed(q), normed(c), normed(summary)
    matching = np.exp(c @ q.T * (4 / config.dim if config.state_norm else 1))
    matching /= matching.sum(1, keepdims=True)
    g = matching @ q
    m = np.hstack([c, g, g * c])
    if config.residual:
        m = np.maximum(affine(weights, "fusion.narrow", m), 0)
    u = bilstm(weights, "fusion.lstm", m) + (m if config.residual else 0)
    wins = np.bincount(u.argmax(0), minlength=len(rows)) / u.shape[1]
    pooled = normed(u.max(0)) if config.state_norm else u.max(0)
    if config.question_summary:
        pooled = np.concatenate([pooled, summary])
    if config.classifier_dim:
        pooled = np.maximum(affine(weights, "hidden", pooled), 0)
    return affine(weights, "out", pooled), wins @ matching, wins


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"state_norm": True},
        {"question_summary": False, "fusion_dim": 3},
        {"frames": True, "word_width": 4, "classifier_dim": 9},
        {"residual": True, "fusion_dim": 2},
        {"residual": True, "state_norm": True, "frames": True, "word_width": 6},
    ],
)
def test_logits_and_attention_follow_the_equations(options, monkeypatch):
    monkeypatch.setattr("gqa_msca.buckets._BUCKET_SIZE", 4)  # six sequences then make two buckets
    torch.manual_seed(0)
    config = MscaConfig(dim=6, answers=5, row_width=7, **options)
    branch = MscaBranch(config).double().eval()
    counts, lengths = [3, 0, 120, 1, 9, 2], [4, 2, 1, 5, 3, 5]
    rows = 3 * torch.randn(6, 120, 7, dtype=torch.float64)
    questions = 3 * torch.randn(
        6, 5, config.word_width if config.frames else 7, dtype=torch.float64
    )
    row_mask = torch.arange(120) < torch.tensor(counts)[:, None]
    word_mask = torch.arange(5) < torch.tensor(lengths)[:, None]
    sample = None
    if config.frames and config.state_norm:
        sample = np.random.default_rng(0).random((30, 7))
        branch.standardize(torch.from_numpy(sample))
    with torch.no_grad():
        words, summary = branch.encoder(questions, word_mask)
        output = branch(words, word_mask, summary, rows, row_mask)

    weights = {name: value.numpy() for name, value in branch.state_dict().items()}
    for b, (count, length) in enumerate(zip(counts, lengths, strict=True)):
        logits, over_words, over_rows = by_the_equations(
            weights, config, questions[b, :length].numpy(), rows[b, :count].numpy(), sample
        )
        np.testing.assert_allclose(output.logits[b], logits, atol=1e-12, rtol=0)
        over_words = np.pad(over_words, (0, 5 - length))
        np.testing.assert_allclose(output.word_attention[b, 0], over_words, atol=1e-6)
        over_rows = np.pad(over_rows[:count], (0, 120 - count))
        np.testing.assert_allclose(output.row_attention[b, 0], over_rows, atol=1e-6)
