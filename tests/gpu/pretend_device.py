"""A pretend CUDA card: runs the project's real GPU branches, with real numbers, without a GPU.

    with pretend_cuda() as card:          # bfloat16=False is a T4
        submit(Submit(...))               # unchanged code; it finds one GPU and uses it
    card.kernels, card.syncs              # Counters: launches by op, host waits by source line

`Card` is a wrapper tensor that reports cuda:0 and holds a CPU tensor; a TorchDispatchMode makes one
wherever the code asks for "cuda". Its dispatch keys are CUDA's, so `is_cuda` and CUDA's autocast
rules are the real ones. It raises as CUDA does on mixed devices, `.numpy()`, a CPU generator,
fused-optimizer layouts, and cuDNN LSTM's eval-mode backward.

It needs PyTorch's CUDA build, and a process of its own (private calls replace the device guard).
Only the calling thread can create card tensors, and backward runs without device checks.
Not covered: real kernels, pinned memory, streams, CUDA graphs, NCCL.
Made against PyTorch 2.14.1.
"""

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from unittest.mock import patch

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

aten, CUDA, CPU = torch.ops.aten, torch.device("cuda", 0), torch.device("cpu")
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_WAITS = {"_local_scalar_dense", "nonzero", "_unique2", "bincount", "masked_select", "equal"}
_CUDA_ONLY = {"_fused_rms_norm", "_fused_rms_norm_backward"}
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"}


class Card(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        made = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=CUDA
        )
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Pretence().__torch_dispatch__(func, types, args, kwargs)

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        if getattr(self, "_is_param", False):
            copy._is_param = True
        return memo.setdefault(id(self), copy)

    def __repr__(self):
        return f"Card({self.held!r})"


def _caller():
    frame = sys._getframe()
    while frame and "/gqa_" not in frame.f_code.co_filename:
        frame = frame.f_back
    return f"{frame.f_code.co_filename.split('/src/')[-1]}:{frame.f_lineno}" if frame else "?"


class Pretence(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels, self.syncs, self.in_backward = Counter(), Counter(), False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func._opname
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        cards = [tensor for tensor in tensors if isinstance(tensor, Card)]
        asked = kwargs.get("device")
        on_card = asked.type == "cuda" if asked else bool(cards)
        if self.in_backward:
            on_card = False
        elif not (cards or on_card):
            return func(*args, **kwargs)
        else:
            self._check(name, args, leaves, tensors, cards)
            if self._waits(name, args, kwargs, on_card, cards):
                self.syncs[_caller()] += 1
        if not func.is_view and name not in _FREE and not (cards and asked == CPU):
            self.kernels[name] += 1
        if asked:
            kwargs["device"] = CPU
        kwargs.pop("pin_memory", None)
        inner = tree_map(lambda x: x.held if isinstance(x, Card) else x, (args, kwargs))
        with torch._C._DisableAutocast():
            run = decomposition_table[func] if name in _CUDA_ONLY else func
            result = run(*inner[0], **inner[1])
        given = {id(t.held if isinstance(t, Card) else t): t for t in tensors}

        def wrap(out):
            if not isinstance(out, torch.Tensor):
                return out
            if func._schema.is_mutable and id(out) in given:
                mine = given[id(out)]
                if (mine.shape, mine.stride()) != (out.shape, out.stride()):
                    mine.data = Card(out)
                return mine
            with torch.inference_mode(out.is_inference()):
                return Card(out) if on_card else out

        return tree_map(wrap, result)

    @staticmethod
    def _check(name, args, leaves, tensors, cards):
        if any(isinstance(x, torch.Generator) and x.device.type == "cpu" for x in leaves):
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if name in ("copy_", "_to_copy") or not cards:
            return
        if name in _INDEXING:  # a card tensor takes CPU indices, but not the other way round
            tensors = [args[0], *(a for a in args[2:] if isinstance(a, torch.Tensor))]
        written = name.endswith("_") or name in _INDEXING
        for place, tensor in enumerate(tensors):
            if not isinstance(tensor, Card) and (tensor.ndim or (written and not place)):
                raise RuntimeError(
                    f"{name}: expected all tensors on one device, got cuda:0 and cpu"
                )
        if name.startswith("_fused_adam"):
            for group in zip(*args[:4], strict=True):
                forms = {
                    (t.dtype, *(s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1))
                    for t in group
                }
                if len(forms) > 1:
                    raise RuntimeError(
                        "params, grads and states must have the same dtype and layout"
                    )

    @staticmethod
    def _waits(name, args, kwargs, on_card, cards):
        if name == "_to_copy":
            return on_card != bool(cards) and not kwargs.get("non_blocking")
        if name == "copy_":
            return len(cards) == 1
        if name in _INDEXING:
            return any(i is not None and (i.dtype == torch.bool or i.is_cpu) for i in args[1])
        return name in _WAITS or (name == "repeat_interleave" and not kwargs.get("output_size"))


def _lstm(real, card):
    """cuDNN is out of reach, so the LSTM runs on the CPU after cuDNN's conditions are checked."""

    def forward(self, inputs, hx=None):
        if not isinstance(inputs, Card):
            return real(self, inputs, hx)
        weights = [getattr(self, name) for name in self._flat_weights_names]
        if torch.is_autocast_enabled("cuda"):
            raise RuntimeError("cuDNN's LSTM under autocast runs in float16")
        if any(not w.is_cuda or w.dtype != inputs.dtype for w in weights):
            raise RuntimeError("Input and parameter tensors are not of one device and dtype")
        if torch.is_grad_enabled() and weights[0].requires_grad and not self.training:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        size, steps = inputs.shape[:2] if self.batch_first else inputs.shape[1::-1]
        card.kernels["lstm time steps"] += steps
        zeros = torch.zeros(1, size, self.hidden_size)
        sent = [x.to(CPU, non_blocking=True) for x in (inputs, *weights)]
        flags = True, 1, 0.0, self.training, False, self.batch_first
        states = torch.lstm(sent[0], (zeros, zeros), sent[1:], *flags)[0]
        return _Return.apply(states), None

    return forward


class _Return(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.to(CUDA, non_blocking=True)

    @staticmethod
    def backward(ctx, gradient):
        return gradient.to(CPU, non_blocking=True)


def _backward(real, card):
    """The engine wants real streams for CUDA gradients, so they stay on the CPU until the end."""

    def backward(loss, *_, **__):
        seen, waiting = set(), [loss.grad_fn]
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += [earlier for earlier, _ in node.next_functions]
        card.in_backward = True
        try:
            real(loss)
        finally:
            card.in_backward = False
        for leaf in (node.variable for node in seen if hasattr(node, "variable")):
            if leaf.is_cuda and leaf.grad is not None and not leaf.grad.is_cuda:
                leaf.grad = Card(leaf.grad)

    return backward


@cache
def _without_a_driver():
    torch._C._ensureCUDADeviceGuardSet()
    # Autograd asks "the accelerator" for its streams. A decoy backend takes that role from CUDA.
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("decoy")
    torch.decoy.get_rng_state = torch.decoy.set_rng_state = lambda *_: None


@contextmanager
def pretend_cuda(bfloat16=True):
    card, empty = Pretence(), torch.empty
    _without_a_driver()
    answers = {
        "is_available": True, "device_count": 1, "current_device": 0, "set_device": None,
        "_lazy_init": None, "synchronize": None, "is_bf16_supported": bfloat16,
        "get_arch_list": ["sm_75", "sm_90"], "get_device_name": "Pretend GPU",
        "get_device_capability": (9, 0) if bfloat16 else (7, 5),
        "is_current_stream_capturing": False, "mem_get_info": (80e9, 80e9), "set_rng_state": None,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8), "device": nullcontext(),
    }  # fmt: skip
    with ExitStack() as held:
        for name, value in answers.items():
            held.enter_context(patch.object(torch.cuda, name, lambda *_, v=value, **k: v))
        held.enter_context(patch("torch.empty", lambda *a, pin_memory=False, **k: empty(*a, **k)))
        held.enter_context(
            patch.object(torch.nn.LSTM, "forward", _lstm(torch.nn.LSTM.forward, card))
        )
        held.enter_context(patch.object(torch.nn.LSTM, "flatten_parameters", lambda self: None))
        held.enter_context(patch("torch.__future__._overwrite_module_params_on_conversion", True))
        held.enter_context(
            patch("torch.autograd.backward", _backward(torch.autograd.backward, card))
        )
        held.enter_context(torch.autograd.set_multithreading_enabled(False))
        torch._C._set_only_lift_cpu_tensors(True)
        held.callback(torch._C._set_only_lift_cpu_tensors, False)
        yield held.enter_context(card)
