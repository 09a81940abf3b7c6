"""The packed branch against the plain one, and the padding that joins them."""

import pytest
import torch
from gqa_mac import MacBranch, MacConfig, MacError, PlainMacBranch, pad_rows
from torch.nn import functional as F
from torch.testing import assert_close

COUNTS = torch.tensor([3, 0, 9, 4, 1])
FLAGS = ["row_norm", "previous_control", "self_attention", "memory_gate"]
OPTIONS = [{}, *({flag: True} for flag in FLAGS), dict.fromkeys(FLAGS, True)]
NAN = float("nan")


def pair(**options):
    """Both branches in float64 with the same weights, none of which is zero or one."""
    torch.manual_seed(0)
    config = MacConfig(7, 5, **{"dim": 8, "steps": 3, "dropout": 0} | options)
    plain, packed = PlainMacBranch(config).double(), MacBranch(config).double()
    for parameter in packed.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    plain.load_state_dict(packed.state_dict())
    return plain, packed


def questions():
    mask = torch.arange(6) < torch.tensor([6, 2, 4, 1, 5])[:, None]
    return torch.randn(5, 6, 8).double(), mask, torch.randn(5, 8).double()


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_outputs_and_gradients_agree(options, training):
    branches = pair(**options)
    words, word_mask, summary = questions()
    row_mask = (torch.arange(9) < COUNTS[:, None])[:, torch.randperm(9)]
    rows = torch.randn(5, 9, 5).double().masked_fill(~row_mask[..., None], NAN)
    inputs = {"words": words, "summary": summary, "rows": rows}
    for tensor in inputs.values():
        tensor.requires_grad_()

    results = []
    for branch in branches:
        output = branch.train(training)(words, word_mask, summary, rows, row_mask)
        leaves = inputs | dict(branch.named_parameters())
        results.append(
            (output, torch.autograd.grad(output.logits.square().sum(), [*leaves.values()]))
        )

    assert_close(*results, rtol=1e-9, atol=1e-9)
    assert all(gradient.any() for gradient in results[0][1])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_one_seed_gives_both_the_same_initial_weights(options):
    weights = []
    for kind in (PlainMacBranch, MacBranch):
        torch.manual_seed(0)
        weights.append(kind(MacConfig(7, 5, dim=8, **options)).state_dict())
    assert_close(*weights, rtol=0, atol=0)


def test_a_log_prior_multiplies_the_first_attention_of_both():
    asked = questions()
    rows = torch.randn(17, 5).double()
    prior = torch.rand(17).double()
    padded, mask = pad_rows(rows, COUNTS)
    padded_prior = pad_rows(prior[:, None], COUNTS)[0][..., 0]
    plain, packed = pair()

    without = plain(*asked, padded, mask)
    expected = plain(*asked, padded, mask, padded_prior.log())

    weighted = F.normalize(without.row_attention[:, 0] * padded_prior, p=1, dim=1)
    assert_close(expected.row_attention[:, 0], weighted)
    assert_close(packed(*asked, padded, mask, padded_prior.log()), expected)
    image = torch.tensor([2, 2, 1, 4, 0])
    encoded = packed.eval().encode(rows, COUNTS, log_prior=prior.log())
    gathered = plain(*asked, padded[image], mask[image], padded_prior[image].log())
    assert_close(packed.reason(*asked, encoded, image).logits, gathered.logits)


def test_dropout_moves_both_by_a_like_amount():
    """Their masks differ, but a dropout that one of them lacks would change the variance."""
    branches = pair(dropout=0.15, steps=1)
    one = [part[:1] for part in (*questions(), *pad_rows(torch.randn(17, 5).double(), COUNTS))]
    many = [part.expand(20_000, *part.shape[1:]) for part in one]
    with torch.no_grad():
        plain, packed = (branch(*many) for branch in branches)
    assert_close(plain.logits.std(0), packed.logits.std(0), rtol=0.05, atol=0)
    assert_close(plain.row_attention.std(0), packed.row_attention.std(0), rtol=0.05, atol=0)


@pytest.mark.parametrize("counts", [COUNTS, COUNTS * 0], ids=["rows", "no rows"])
@pytest.mark.parametrize("longest", [None, 12])
def test_padded_rows_give_what_packed_rows_give(counts, longest):
    plain, packed = pair()
    asked, image = questions(), torch.tensor([2, 2, 1, 4, 0])
    rows = F.pad(torch.randn(int(counts.sum()), 5).double(), (0, 0, 0, 3), value=NAN)

    padded, mask = pad_rows(rows, counts, longest)

    assert padded.shape == (5, longest or counts.max(), 5)
    assert_close(padded[mask], rows[:-3])
    assert not padded[~mask].any()
    expected = packed.reason(*asked, packed.encode(rows, counts), image).logits
    assert_close(plain(*asked, padded[image], mask[image]).logits, expected)


def test_with_longest_no_value_is_read_back():
    """Meta tensors hold no values, so reading one raises."""
    rows = pad_rows(torch.empty(17, 5, device="meta").double(), COUNTS.to("meta"), 9)
    output = pair()[0].to("meta")(*(part.to("meta") for part in questions()), *rows)
    assert output.row_attention.shape == (5, 3, 9)


@pytest.mark.parametrize("options", [OPTIONS[0], OPTIONS[-1]], ids=str)
def test_the_plain_branch_trains_under_bfloat16_autocast(options):
    torch.manual_seed(0)
    branch = PlainMacBranch(MacConfig(7, 5, dim=8, dropout=0, **options))
    words, word_mask, summary = questions()
    inputs = words.float(), word_mask, summary.float(), *pad_rows(torch.randn(17, 5), COUNTS)
    with torch.autocast("cpu", torch.bfloat16):
        logits = branch(*inputs).logits
    assert_close(logits.float(), branch(*inputs).logits, atol=0.05, rtol=0)
    logits.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in branch.parameters())


def test_mistakes_are_named():
    rows, mask = pad_rows(torch.randn(17, 5), COUNTS)
    for branch in pair():
        with pytest.raises(MacError, match=r"rows must be \(B, N, 5\)"):
            branch(*questions(), rows[..., :4], mask)
        with pytest.raises(MacError, match="row_mask must be bool"):
            branch(*questions(), rows, mask.long())
    with pytest.raises(MacError, match="longest is 8, but an image has 9"):
        pad_rows(torch.randn(17, 5), COUNTS, 8)
    with pytest.raises(MacError, match="add up to 17"):
        pad_rows(torch.randn(16, 5), COUNTS)
