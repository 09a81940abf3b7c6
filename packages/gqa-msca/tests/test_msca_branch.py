"""What must not change a logit, what must stay finite, and that the branch learns."""

import copy
from dataclasses import replace

import pytest
import torch
from gqa_msca import MscaBranch, MscaConfig, MscaError
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

CONFIG = MscaConfig(dim=8, answers=5, row_width=6, word_width=6)
COUNTS = torch.tensor([4, 0, 200, 1, 7, 3, 60])
NAN = float("nan")
cuda = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)


@pytest.fixture(params=[False, True], ids=["words", "normed residual frames"])
def branch(request):
    torch.manual_seed(0)
    options = dict.fromkeys(["frames", "state_norm", "residual"], request.param)
    return MscaBranch(replace(CONFIG, **options)).eval()


def batch(counts=COUNTS, device="cpu"):
    """Rows, and a question for each image as `reason` takes them."""
    random = torch.Generator().manual_seed(1)
    rows = torch.randn(int(counts.sum()), 6, generator=random)
    words = torch.randn(len(counts), 5, 8, generator=random)
    mask = torch.arange(5) <= torch.arange(len(counts))[:, None] % 5
    return rows.to(device), (words.to(device), mask.to(device), words[:, 0].to(device))


def test_batch_mates_change_nothing_down_to_a_batch_of_one(branch):
    rows, questions = batch()
    together = branch.reason(*questions, branch.encode(rows, COUNTS), attend=9)
    for b, own in enumerate(rows.split(COUNTS.tolist())):
        encoded = branch.encode(own, COUNTS[b : b + 1])
        alone = branch.reason(*(part[b : b + 1] for part in questions), encoded, attend=9)
        assert_close(tuple(alone), tuple(part[b : b + 1] for part in together))


def test_padding_and_surplus_rows_reach_no_logit_and_no_gradient(branch):
    rows, (words, mask, summary) = batch()
    plain = branch.reason(words, mask, summary, branch.encode(rows, COUNTS))
    assert plain.word_attention is None
    assert plain.row_attention is None
    words = F.pad(words.masked_fill(~mask[..., None], NAN), (0, 0, 0, 3), value=NAN)
    encoded = branch.encode(F.pad(rows, (0, 0, 0, 11), value=NAN), COUNTS)
    logits = branch.reason(words, F.pad(mask, (0, 3)), summary, encoded).logits
    assert_close(logits, plain.logits)
    logits.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in branch.parameters())


def test_padded_rows_may_have_holes(branch):
    counts = torch.tensor([2, 0, 3])
    rows, questions = batch(counts)
    mask = torch.tensor([[0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 0, 1]]).bool()
    output = branch(*questions, torch.full((3, 4, 6), NAN).index_put((mask,), rows), mask)
    expected = branch.reason(*questions, branch.encode(rows, counts), attend=3)
    assert_close(output.logits, expected.logits)
    real = torch.arange(3) < counts[:, None]
    assert_close(output.row_attention[:, 0][mask], expected.row_attention[:, 0][real])
    assert_close(output.row_attention.sum((1, 2)), torch.tensor([1.0, 0, 1]))


def test_questions_share_their_images_encoding(branch):
    rows, questions = batch()
    image = torch.tensor([2, 2, 1, 6, 0, 2, 0])
    shared = branch.reason(*questions, branch.encode(rows, COUNTS), image)
    own = torch.cat([rows.split(COUNTS.tolist())[i] for i in image])
    assert_close(shared.logits, branch.reason(*questions, branch.encode(own, COUNTS[image])).logits)


def test_empty_streams_and_questions_stay_finite_and_train_the_learned_row(branch):
    _, (words, mask, summary) = batch(torch.zeros(2, dtype=torch.long))
    mask[0] = False
    output = branch(words, mask, summary, torch.empty(2, 0, 6), torch.empty(2, 0, dtype=torch.bool))
    assert output.logits.isfinite().all()
    assert output.row_attention.shape == (2, 1, 0)
    output.logits.sum().backward()
    assert branch.empty.grad.abs().min() > 0


@pytest.mark.parametrize("device", ["cpu", cuda])
def test_the_gpu_layout_and_max_rows_compute_the_same(branch, device, monkeypatch):
    rows, questions = batch()
    cut = torch.cat([own[:50] for own in rows.split(COUNTS.tolist())])
    expected = branch.reason(*questions, branch.encode(cut, COUNTS.clamp(max=50))).logits
    monkeypatch.setattr("gqa_msca.buckets._uses_one_bucket", lambda device: True)
    capped = MscaBranch(replace(branch.config, max_rows=50)).eval().to(device)
    capped.load_state_dict(branch.state_dict())
    rows, questions = batch(device=device)
    logits = capped.reason(*questions, capped.encode(rows, COUNTS.to(device))).logits
    slack = 1e-5 if device == "cpu" else 5e-3  # cuDNN multiplies in TF32
    assert_close(logits.cpu(), expected, atol=slack, rtol=0)


@pytest.mark.parametrize(("max_rows", "longest"), [(2, None), (None, 3), (2, 3), (None, 0)])
def test_with_a_bound_no_value_is_read_back_from_the_device(max_rows, longest):
    """Tensors on the meta device have no values, so reading one raises."""
    branch = MscaBranch(replace(CONFIG, max_rows=max_rows)).to("meta")
    rows, questions = batch(device="meta")
    counts = COUNTS.to("meta")
    logits = branch.reason(*questions, branch.encode(rows, counts, longest=longest), counts).logits
    logits.sum().backward()
    assert logits.shape == (7, 5)


@pytest.mark.parametrize("gpu_layout", [False, True])
@pytest.mark.parametrize("counts", [COUNTS, COUNTS * 0], ids=["rows", "no rows"])
def test_the_exact_longest_changes_no_bit_in_training(branch, counts, gpu_layout, monkeypatch):
    monkeypatch.setattr("gqa_msca.buckets._uses_one_bucket", lambda device: gpu_layout)
    rows, questions = batch(counts)
    results = []
    for longest in (None, int(counts.max())):
        torch.manual_seed(0)
        encoded = branch.train().encode(rows, counts, longest=longest)
        output = branch.reason(*questions, encoded, attend=9)
        results.append((output, torch.autograd.grad(output.logits.sum(), [*branch.parameters()])))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("device", ["cpu", cuda])
def test_bfloat16_autocast_stays_close_and_trains(branch, device):
    rows, questions = batch(device=device)
    branch = MscaBranch(replace(branch.config, frame_dropout=0)).to(device)
    exact = branch.reason(*questions, branch.encode(rows, COUNTS)).logits
    with torch.autocast(device, torch.bfloat16):
        output = branch.reason(*questions, branch.encode(rows.half(), COUNTS), attend=200)
    assert_close(output.logits.float(), exact, atol=0.03, rtol=0)
    output.logits.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in branch.parameters())


def test_a_shared_encoder_is_trained_and_copied_but_listed_once():
    model = nn.ModuleDict({"encoder": MscaBranch(CONFIG).encoder})
    model["branch"] = MscaBranch(CONFIG, model["encoder"])
    assert len(model.state_dict()) == len(list(model.parameters()))
    rows, questions = batch()
    model["branch"].reason(*questions, model["branch"].encode(rows, COUNTS)).logits.sum().backward()
    assert all(weight.grad.any() for weight in model["encoder"].parameters())
    twin = copy.deepcopy(model)
    assert twin["branch"].encoder is twin["encoder"] is not model["encoder"]


def test_standardizing_is_saved_with_the_weights():
    config, (rows, questions) = replace(CONFIG, frames=True), batch()
    branch, loaded = MscaBranch(config).eval(), MscaBranch(config).eval()
    before = branch.reason(*questions, branch.encode(rows, COUNTS)).logits
    branch.standardize(rows.abs().half())
    loaded.load_state_dict(branch.state_dict())
    after = branch.reason(*questions, branch.encode(rows, COUNTS)).logits
    assert not torch.allclose(before, after, atol=1e-3)
    assert_close(loaded.reason(*questions, loaded.encode(rows, COUNTS)).logits, after)


@pytest.mark.parametrize("sample", [torch.ones(1, 6), torch.zeros(3, 6), torch.eye(6)[:2]])
def test_features_that_never_varied_stay_finite(sample):
    branch, (rows, questions) = MscaBranch(replace(CONFIG, frames=True)), batch()
    branch.standardize(sample)
    branch.reason(*questions, branch.encode(rows, COUNTS)).logits.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in branch.parameters())


@pytest.mark.parametrize("sample", [torch.ones(0, 6), torch.full((2, 6), NAN)])
def test_standardizing_needs_real_rows(sample):
    with pytest.raises(MscaError, match="one or more rows, of finite"):
        MscaBranch(replace(CONFIG, frames=True)).standardize(sample)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, rows, q: b.standardize(rows), "frames=True"),
        (lambda b, rows, q: replace(CONFIG, dim=7), "even"),
        (lambda b, rows, q: replace(CONFIG, fusion_dim=0), "fusion_dim"),
        (lambda b, rows, q: b.encode(rows[:, :5], COUNTS), r"\(R, 6\)"),
        (lambda b, rows, q: b.encode(rows[:9], COUNTS), "9 rows"),
        (lambda b, rows, q: b.encode(rows, COUNTS, longest=199), "an image has 200"),
        (lambda b, rows, q: b.encode(rows, -COUNTS), "least is -200"),
        (lambda b, rows, q: b.reason(*q, b.encode(rows, COUNTS[:2])), "2 questions"),
        (lambda b, rows, q: b.reason(q[0], q[1].int(), q[2], b.encode(rows, COUNTS)), "bool"),
        (
            lambda b, rows, q: MscaBranch(replace(CONFIG, dim=4), b.encoder).encode(rows, COUNTS),
            "8 wide",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(MscaError, match=message):
        call(MscaBranch(CONFIG), *batch())


def test_it_learns_whether_the_asked_word_is_among_the_rows():
    """Neither side alone tells the answer, so only matching can beat a coin."""
    torch.manual_seed(0)
    vectors = 2 * torch.randn(10, 16)
    branch = MscaBranch(MscaConfig(dim=32, answers=1, row_width=16, fusion_dim=16))

    def examples(size):
        shuffled = torch.rand(size, 10).argsort(1)
        present = torch.rand(size) < 0.5
        place = torch.where(present, torch.randint(3, (size,)), 9)
        return shuffled.gather(1, place[:, None]), shuffled[:, :3], present

    def logits(asked, seen):
        mask = torch.ones_like(asked, dtype=torch.bool)
        words, summary = branch.encoder(vectors[asked], mask)
        encoded = branch.encode(vectors[seen.flatten()], torch.full((len(seen),), 3))
        return branch.reason(words, mask, summary, encoded).logits[:, 0]

    optimizer = torch.optim.Adam(branch.parameters(), 1e-2)
    for _ in range(120):
        asked, seen, present = examples(64)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits(asked, seen), present.float()).backward()
        optimizer.step()
    asked, seen, present = examples(500)
    assert ((logits(asked, seen) > 0) == present).float().mean() > 0.9
    assert ((logits(asked, seen.roll(1, 0)) > 0) == present).float().mean() < 0.62
