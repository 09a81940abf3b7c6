"""Both branches against MAC's equations, worked row by row in float64 NumPy."""

import numpy as np
import pytest
import torch
from gqa_mac import MacBranch, MacConfig, PlainMacBranch, QuestionEncoder


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def by_the_equations(branch, words, question, rows):
    config = branch.config
    weights = {name: value.numpy() for name, value in branch.state_dict().items()}

    def affine(name, x):
        return weights[f"{name}.weight"] @ x + weights.get(f"{name}.bias", 0)

    w_1 = np.hstack([weights["read.joint.weight"], weights["read.alone.weight"]])
    if config.row_norm:
        knowledge = np.array([affine("stem", x) for x in rows])
        knowledge -= knowledge.mean(1, keepdims=True)
        knowledge /= np.sqrt(knowledge.var(1, keepdims=True) + 1e-5)
        knowledge = knowledge * weights["norm.weight"] + weights["norm.bias"]
    else:
        knowledge = np.array([affine("stem", x / np.linalg.norm(x)) for x in rows])
    queries = affine("control.per_step", elu(affine("control.question", question)))
    controls, memories, alphas, betas = [question], [weights["start"]], [], []
    for query in np.split(queries, config.steps):
        if config.previous_control:
            query = affine("control.previous", np.r_[controls[-1], query])
        alphas.append(softmax(np.array([affine("control.score", query * h)[0] for h in words])))
        control, memory, scores = alphas[-1] @ words, memories[-1], []
        for k in knowledge:
            projected = affine("read.rows", k)
            joint = np.r_[projected * affine("read.memory", memory), projected]
            interaction = affine("read.second", elu(w_1 @ joint + weights["read.alone.bias"]))
            scores.append(affine("read.score", elu(interaction * control))[0])
        betas.append(softmax(np.array(scores)))
        parts = [memory, betas[-1] @ knowledge]
        if config.self_attention:
            earlier = softmax(np.array([affine("write.score", c * control)[0] for c in controls]))
            parts.append(earlier @ np.array(memories))
        written = affine("write.merge", np.concatenate(parts))
        if config.memory_gate:
            gate = 1 / (1 + np.exp(-affine("write.gate", control)))
            written = gate * written + (1 - gate) * memory
        controls.append(control)
        memories.append(written)
    asked = affine("asked", question)
    joint = np.r_[memories[-1], asked, memories[-1] * asked]
    return affine("out", elu(affine("hidden", joint))), np.array(alphas), np.array(betas)


@pytest.mark.parametrize("kind", [PlainMacBranch, MacBranch])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"steps": 1},
        {"steps": 4},
        {"steps": 3, "previous_control": True},
        {"steps": 3, "self_attention": True},
        {"steps": 3, "memory_gate": True},
        {"steps": 3, "row_norm": True},
        dict.fromkeys(["row_norm", "previous_control", "self_attention", "memory_gate"], True),
    ],
    ids=str,
)
def test_branch_follows_the_equations(options, training, kind):
    torch.manual_seed(0)
    branch = kind(MacConfig(7, 5, dim=6, dropout=0, **options)).double().train(training)
    for parameter in branch.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    words, summary = torch.randn(1, 4, 6).double(), torch.randn(1, 6).double()
    rows = torch.randn(1, 9, 5).double()

    output = branch(words, torch.ones(1, 4).bool(), summary, rows, torch.ones(1, 9).bool())

    expected = by_the_equations(branch, words[0].numpy(), summary[0].numpy(), rows[0].numpy())
    for found, wanted in zip(output, expected, strict=True):
        np.testing.assert_allclose(found[0].detach(), wanted, atol=1e-10)


def test_question_encoder_is_a_packed_bilstm():
    torch.manual_seed(0)
    encoder = QuestionEncoder(5, 8).eval()
    lstm = torch.nn.LSTM(5, 4, batch_first=True, bidirectional=True)
    backward = {f"{name}_reverse": value for name, value in encoder.back.state_dict().items()}
    lstm.load_state_dict(encoder.ahead.state_dict() | backward)
    embedded, lengths = torch.randn(130, 9, 5), torch.randint(1, 10, (130,))

    states, summary = encoder(embedded, torch.arange(9) < lengths[:, None])

    rnn = torch.nn.utils.rnn
    packed, (last, _) = lstm(rnn.pack_padded_sequence(embedded, lengths, True, False))
    torch.testing.assert_close(states, rnn.pad_packed_sequence(packed, True)[0])
    torch.testing.assert_close(summary, torch.cat([last[0], last[1]], -1))
