"""MAC as its equations state it, on padded tensors. Read and edit this version.

It has the parameters of `MacBranch`, which computes the same outputs faster on packed rows.

Dimensions: B questions, S words, N rows, P steps, d width. A mask is True at real positions.
In the equations, * is the elementwise product, [a; b] is concatenation and D is dropout.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gqa_mac.branch import Output
from gqa_mac.config import MacConfig
from gqa_mac.padding import check_padded
from gqa_mac.weights import init_weights


def attend(scores: Tensor, mask: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the (B, d) sum of (B, N, d) values by softmax of (B, N, 1) scores, and weights."""
    weights = scores.masked_fill(~mask[..., None], torch.finfo(scores.dtype).min).softmax(1)
    return (weights * values).sum(1), weights[..., 0]


class ControlUnit(nn.Module):
    """Chooses the words of the question that step i is about."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        d = config.dim
        self.steps = config.steps
        self.question = nn.Linear(d, d)  # W_q
        self.per_step = nn.Linear(d, config.steps * d)  # W_i of all steps, stacked
        self.previous = nn.Linear(2 * d, d) if config.previous_control else None  # W_u
        self.score = nn.Linear(d, 1, bias=False)  # w_c

    def forward(
        self, i: int, question: Tensor, words: Tensor, mask: Tensor, control: Tensor
    ) -> tuple[Tensor, Tensor]:
        w_i = self.per_step.weight.chunk(self.steps)[i]
        b_i = self.per_step.bias.chunk(self.steps)[i]
        query = F.linear(F.elu(self.question(question)), w_i, b_i)  # q_i = W_i ELU(W_q q)
        if self.previous is not None:
            query = self.previous(torch.cat([control, query], -1))  # q_i = W_u [c_{i-1}; q_i]
        scores = self.score(query[:, None] * words)  # a_s = softmax(w_c · (q_i * h_s))
        return attend(scores, mask, words)  # c_i = Σ a_s h_s


class ReadUnit(nn.Module):
    """Retrieves from the rows what the control asks for, given the memory so far."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        d = config.dim
        self.drop = nn.Dropout(config.dropout)
        self.rows = nn.Linear(d, d)  # W_x
        self.memory = nn.Linear(d, d)  # W_y
        self.joint = nn.Linear(d, d, bias=False)  # W_1's first half
        self.alone = nn.Linear(d, d)  # W_1's second half
        self.second = nn.Linear(d, d)  # W_2
        self.score = nn.Linear(d, 1, bias=False)  # w_r

    def forward(
        self, knowledge: Tensor, mask: Tensor, memory: Tensor, control: Tensor, log_prior: Tensor
    ) -> tuple[Tensor, Tensor]:
        k = self.rows(self.drop(knowledge))  # k'_n = W_x D(k_n)
        m = self.memory(self.drop(memory))[:, None]  # m' = W_y D(m_{i-1})
        hidden = F.elu(self.joint(k * m) + self.alone(k))  # x_n = ELU(W_1 [k'_n * m'; k'_n])
        hidden = F.elu(self.second(hidden) * control[:, None])  # y_n = ELU(W_2 x_n * c_i)
        scores = self.score(self.drop(hidden)) + log_prior  # b_n = softmax(w_r · D(y_n) + log p_n)
        return attend(scores, mask, knowledge)  # r_i = Σ b_n k_n


class WriteUnit(nn.Module):
    """Makes the next memory from the last one and what was read."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        d = config.dim
        self.merge = nn.Linear((3 if config.self_attention else 2) * d, d)  # W_m
        self.score = nn.Linear(d, 1, bias=False) if config.self_attention else None  # w_s
        self.gate = nn.Linear(d, 1) if config.memory_gate else None  # w_g

    def forward(self, memories: list[Tensor], controls: list[Tensor], read: Tensor) -> Tensor:
        """Returns m_i from `memories` m_0 … m_{i-1} and `controls` c_0 … c_i."""
        inputs = [memories[-1], read]
        control = controls[-1]
        if self.score is not None:  # s_i = Σ softmax(w_s · (c_j * c_i)) m_j, over j < i
            weights = self.score(torch.stack(controls[:-1], 1) * control[:, None]).softmax(1)
            inputs.append((weights * torch.stack(memories, 1)).sum(1))
        memory: Tensor = self.merge(torch.cat(inputs, -1))  # m_i = W_m [m_{i-1}; r_i; s_i]
        if self.gate is not None:
            gate = self.gate(control).sigmoid()  # g = sigmoid(w_g · c_i)
            memory = gate * memory + (1 - gate) * memories[-1]  # m_i = g m_i + (1 - g) m_{i-1}
        return memory


class PlainMacBranch(nn.Module):
    """P steps of the MAC cell over one stream of knowledge, and a classifier over the answers."""

    def __init__(self, config: MacConfig) -> None:
        super().__init__()
        self.config = config
        d = config.dim
        self.drop = nn.Dropout(config.dropout)
        self.stem = nn.Linear(config.row_width, d)  # W_k
        self.norm = nn.LayerNorm(d) if config.row_norm else nn.Identity()
        self.empty = nn.Parameter(torch.randn(d) / d**0.5)  # k of an image without rows
        self.start = nn.Parameter(torch.randn(d))  # m_0
        self.control = ControlUnit(config)
        self.read = ReadUnit(config)
        self.write = WriteUnit(config)
        self.asked = nn.Linear(d, d)  # W_o
        self.hidden = nn.Linear(3 * d, d)  # W_a
        self.out = nn.Linear(d, config.answers)  # W_b
        init_weights(self, config.steps)

    def forward(
        self,
        words: Tensor,
        word_mask: Tensor,
        summary: Tensor,
        rows: Tensor,
        row_mask: Tensor,
        log_prior: Tensor | None = None,
    ) -> Output:
        """Returns the logits and each step's attention.

        `words` (B, S, d) are h_s, `summary` (B, d) is q, and `rows` is (B, N, row_width).
        `log_prior` (B, N) is log p_n. It is 0 in the original MAC, and by default.
        """
        check_padded(rows, row_mask, self.config.row_width)
        rows = rows.masked_fill(~row_mask[..., None], 0)
        if not self.config.row_norm:
            rows = F.normalize(rows, dim=-1, eps=1e-6)
        knowledge = self.norm(self.stem(rows))  # k_n = W_k (row / |row|), or LayerNorm(W_k row)
        knowledge = torch.cat([knowledge, self.empty.to(knowledge).expand(len(rows), 1, -1)], 1)
        mask = torch.cat([row_mask, ~row_mask.any(1, keepdim=True)], 1)
        if log_prior is None:
            log_prior = rows.new_zeros(row_mask.shape)
        log_prior = F.pad(log_prior, (0, 1))[..., None]

        controls = [summary]  # c_0 = q
        memories = [self.start.expand_as(summary)]
        memory_dropout_mask = self.drop(torch.ones_like(summary))  # the same at every step
        word_attention = []
        row_attention = []
        for i in range(self.config.steps):
            control, a = self.control(i, summary, words, word_mask, controls[-1])
            memory = memories[-1] * memory_dropout_mask
            read, b = self.read(knowledge, mask, memory, control, log_prior)
            controls.append(control)
            memories.append(self.write(memories, controls, read))
            word_attention.append(a)
            row_attention.append(b[:, :-1])

        m = memories[-1]
        q = self.asked(summary)  # q' = W_o q
        z = torch.cat([m, q, m * q], -1)  # z = [m_P; q'; m_P * q']
        logits = self.out(self.drop(F.elu(self.hidden(self.drop(z)))))  # W_b D(ELU(W_a D(z)))
        return Output(logits, torch.stack(word_attention, 1), torch.stack(row_attention, 1))
