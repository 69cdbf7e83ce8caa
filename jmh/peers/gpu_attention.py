"""The GPU check's attention problems, on each of PyTorch's back ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from gpu_flex import flex_function
from gpu_problem import Problem
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

Call = Callable[[], Any]

SDPA_BACK_ENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
BACK_ENDS = [*SDPA_BACK_ENDS, "flex"]
LARGEST_DENSE_MASK = 1 << 32  # elements


@contextmanager
def selected(name: str, feature: str, device: str) -> Iterator[None]:
    """Makes scaled_dot_product_attention use one back end."""
    if name == "flex":  # its backward pass is always deterministic
        yield
        return
    # The CPU has no efficient back end, so rehearsals use the plain one in its place.
    rehearses = name == "efficient" and device == "cpu"
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(feature == "deterministic")
    with sdpa_kernel(SDPBackend.MATH if rehearses else SDPA_BACK_ENDS[name]):
        yield


def forward_pass(name: str, problem: Problem, q: Tensor, k: Tensor, v: Tensor) -> Call:
    """Returns the quickest forward pass that a back end has for the problem."""
    if name == "flex":
        return partial(by_heads, flex_function(problem), q, k, v)
    if problem.feature == "softcap":
        raise NotImplementedError("This back end has no soft cap.")
    kind = problem.mask.kind
    if kind in ("documents", "window") and name == "flash" and problem.device != "cpu":
        return flash_with_masks(problem, q, k, v)
    attend = partial(sdpa, name, problem, attn_mask(problem))
    if kind != "documents":
        return partial(attend, q, k, v)
    lengths = document_lengths(problem)

    def by_documents() -> Tensor:
        pieces = zip(*(each.split(lengths, 1) for each in (q, k, v)), strict=True)
        return torch.cat([attend(*each) for each in pieces], 1)

    return by_documents


def by_heads(attend: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Calls a function that takes and returns [batch, heads, tokens, dim]."""
    out = attend(
        q.transpose(1, 2),
        k.transpose(1, 2),
        v.transpose(1, 2),
        enable_gqa=q.size(2) != k.size(2),
    )
    return out.transpose(1, 2)


def sdpa(
    name: str, problem: Problem, bias: Tensor | None, q: Tensor, k: Tensor, v: Tensor
) -> Tensor:
    """Calls scaled_dot_product_attention, and makes up for what a back end lacks as a model would."""
    group = problem.heads // problem.kv_heads
    if name == "efficient" and group > 1:
        k, v = (
            x.unsqueeze(3).expand(-1, -1, -1, group, -1).flatten(2, 3) for x in (k, v)
        )
    attend = partial(
        scaled_dot_product_attention,
        attn_mask=bias,
        dropout_p=problem.dropout,
        is_causal=bias is None and not problem.mask.shows_all,
    )
    if name == "flash" and problem.value_dim < problem.dim:
        padded = pad(v, (0, problem.dim - problem.value_dim))
        return by_heads(attend, q, k, padded)[..., : problem.value_dim]
    return by_heads(attend, q, k, v)


def document_lengths(problem: Problem) -> list[int]:
    return [end - start for start, end in pairwise(problem.mask.numbers[0])]


def attn_mask(problem: Problem) -> Tensor | None:
    """Returns what to add to the scores, as [batch or 1, heads or 1, queries, keys], if anything.

    It has the inputs' type, since every call would convert a bool mask to that.
    """
    if problem.has_t5_bias:
        return problem.t5_bias[None]
    is_plain = problem.mask.kind in ("full", "causal", "documents")
    if is_plain and problem.feature not in ("alibi", "blocks"):
        return None
    slopes = problem.slopes.tolist() if problem.feature == "alibi" else [0.0]
    if (
        problem.batch * len(slopes) * problem.queries * problem.keys
        > LARGEST_DENSE_MASK
    ):
        raise NotImplementedError("This back end would need too large a dense mask.")
    rows = torch.arange(problem.batch, device=problem.device)[:, None, None, None]
    keys = problem.mask.positions()
    queries = keys[None, None, : problem.queries, None]
    hidden = ~problem.mask_mod()(rows, 0, queries, keys)
    if (padded := problem.mask.padded_queries()) is not None:
        # As in transformers, padding sees every key, since a row of -inf may give NaN.
        hidden = hidden & ~padded[:, None, :, None]
    shape = (hidden.size(0), len(slopes), problem.queries, problem.keys)
    bias = torch.empty(shape, dtype=problem.dtype, device=problem.device)
    for head, slope in enumerate(slopes):
        bias[:, head] = slope * (keys - queries[0])
    return bias.masked_fill_(hidden, -torch.inf)


def flash_with_masks(problem: Problem, q: Tensor, k: Tensor, v: Tensor) -> Call:
    """Calls the flash operator directly, since the public function has no varlen or window option."""
    flash = torch.ops.aten._flash_attention_forward
    numbers = problem.mask.numbers[0]
    if problem.mask.kind == "window":
        window = {"window_size_left": numbers[0], "window_size_right": 0}
        sizes = (q.size(1), k.size(1))
        return lambda: flash(q, k, v, None, None, *sizes, 0.0, True, False, **window)[0]
    starts = torch.tensor(numbers, dtype=torch.int32, device=q.device)
    longest = max(document_lengths(problem))
    rest = (starts, starts, longest, longest, 0.0, True, False)
    # The gradient of squeeze is a view, where that of indexing would be a copy.
    return lambda: flash(q.squeeze(0), k.squeeze(0), v.squeeze(0), *rest)[0].unsqueeze(
        0
    )
