"""Times the branch against the same weights in bidirectional LSTMs over PackedSequences."""

import argparse
import time

import torch
from gqa_msca import MscaBranch, MscaConfig
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


def bidirectional(pair: nn.Module) -> nn.LSTM:
    lstm = nn.LSTM(pair.ahead.input_size, pair.ahead.hidden_size, bidirectional=True)
    back = {f"{name}_reverse": value for name, value in pair.back.state_dict().items()}
    lstm.load_state_dict(pair.ahead.state_dict() | back)
    return lstm


class Packed(nn.Module):
    """The usual way to write the model."""

    def __init__(self, branch: MscaBranch) -> None:
        super().__init__()
        self.first, self.second = bidirectional(branch.encoder), bidirectional(branch.fusion.lstm)
        self.hidden, self.out = branch.hidden, branch.out

    def forward(self, words, summary, padded, lengths):
        def through(lstm, inputs, fill):
            packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
            return pad_packed_sequence(lstm(packed)[0], batch_first=True, padding_value=fill)[0]

        context = through(self.first, padded, 0.0)
        matched = (context @ words.mT).softmax(-1) @ words
        joined = torch.cat([context, matched, context * matched], -1)
        pooled = torch.cat([through(self.second, joined, -1.0).max(1).values, summary], -1)
        return self.out(pooled if self.hidden is None else self.hidden(pooled).relu())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--fusion-dim", type=int)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--longest", type=int, nargs="+", default=[40, 200])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="for a CPU without bfloat16")
    args = parser.parse_args()
    device = torch.device(args.device)
    torch.manual_seed(0)
    branch = MscaBranch(MscaConfig(args.dim, 1800, 300, fusion_dim=args.fusion_dim)).to(device)
    packed = Packed(branch).to(device)
    words = torch.randn(args.batch, 16, args.dim, device=device).tanh()
    mask, summary = torch.ones_like(words[..., 0], dtype=torch.bool), words[:, 0]

    def batch(longest):
        lengths = torch.randint(1, longest + 1, (args.batch,))
        rows = torch.randn(int(lengths.sum()), 300, device=device)
        padded = pad_sequence(rows.split(lengths.tolist()), batch_first=True)
        return rows.requires_grad_(), padded.requires_grad_(), lengths

    def ours(rows, _, lengths):
        return branch.reason(words, mask, summary, branch.encode(rows, lengths)).logits

    def theirs(_, padded, lengths):
        return packed(words, summary, padded, lengths)

    def now():
        if device.type == "cpu" and torch.get_num_threads() == 1:
            return time.process_time()  # other work on the machine does not count
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def seconds(model, batches, train):
        marks = []
        for inputs in batches:
            autocast = torch.autocast(device.type, torch.bfloat16, enabled=not args.float32)
            with torch.set_grad_enabled(train), autocast:
                loss = model(*inputs).float().square().mean()
            if train:
                loss.backward()
            marks.append(now())
        return (marks[-1] - marks[0]) / (len(batches) - 1)  # the first batch warms up

    with torch.no_grad():
        inputs = batch(20)
        gap = (ours(*inputs) - theirs(*inputs)).abs().max()
    print(f"torch {torch.__version__} on {device}; float32 logits differ by at most {gap:.1e}")
    for longest in args.longest:
        batches = [batch(longest) for _ in range(args.repeats + 1)]
        for name, train in (("training", True), ("prediction", False)):
            new, old = seconds(ours, batches, train), seconds(theirs, batches, train)
            print(
                f"1-{longest} rows, {name}: {1e3 * new:.1f} ms a batch, "
                f"packed {1e3 * old:.1f} ms, {old / new:.1f}x"
            )


if __name__ == "__main__":
    main()
