"""The GPU check's attention problems, on each of PyTorch's back ends.

ProblemSpec.java, Feature.java and RandomRows.java of samples/gpu-check define the same problems.
Tensors are [batch, tokens, heads, dim], as a model's projections leave them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import (
    BlockMask,
    create_block_mask,
    flex_attention,
)
from torch.nn.functional import pad, scaled_dot_product_attention

Json = dict[str, Any]
Call = Callable[[], Any]
MaskMod = Callable[[Any, Any, Tensor, Tensor], Tensor]

SDPA_BACK_ENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
BACK_ENDS = [*SDPA_BACK_ENDS, "flex"]
SOFTCAP = 5.0
DROPOUT = 0.1
LARGEST_DENSE_MASK = 1 << 32  # elements
MASK_STRIP = 1024  # the queries whose mask is evaluated at once
WORD = 0xFFFFFFFF


@dataclass(frozen=True)
class Problem:
    queries: int
    keys: int
    heads: int
    kv_heads: int
    dim: int
    value_dim: int
    causal: bool
    window: int
    documents: tuple[int, ...]
    feature: str
    device: str

    @classmethod
    def of(cls, spec: Json, device: str) -> Self:
        return cls(
            spec["queries"],
            spec["keys"],
            spec["heads"],
            spec["kvHeads"],
            spec["dim"],
            spec["valueDim"],
            spec["causal"],
            spec["window"],
            tuple(spec["documents"]),
            spec["feature"],
            device,
        )

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.feature == "f32" else torch.bfloat16

    @property
    def dropout(self) -> float:
        return DROPOUT if self.feature == "dropout" else 0.0

    @property
    def document_lengths(self) -> list[int]:
        return [end - start for start, end in pairwise(self.documents)]

    @cached_property
    def slopes(self) -> Tensor:
        return 2 ** (
            -8 * torch.arange(1, self.heads + 1, device=self.device) / self.heads
        )

    def inputs(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns q, k, v and dout."""
        return (
            self.random_rows(1, self.queries, self.heads, self.dim),
            self.random_rows(2, self.keys, self.kv_heads, self.dim),
            self.random_rows(3, self.keys, self.kv_heads, self.value_dim),
            self.random_rows(4, self.queries, self.heads, self.value_dim),
        )

    def random_rows(self, seed: int, tokens: int, heads: int, dim: int) -> Tensor:
        """Returns a tensor whose rows are overlapping slices of one random sequence."""
        index = torch.arange(tokens * heads + dim, device=self.device)
        bits = (index + seed * 0x9E3779B9) & WORD
        # The factors are written as signed words, so that no product passes 63 bits.
        bits = ((bits ^ (bits >> 16)) * (0x85EBCA6B - (1 << 32))) & WORD
        bits = ((bits ^ (bits >> 13)) * (0xC2B2AE35 - (1 << 32))) & WORD
        bits ^= bits >> 16
        total = (bits & 255) + ((bits >> 8) & 255) + ((bits >> 16) & 255) + (bits >> 24)
        sequence = ((total - 510).float() / 147.8).to(self.dtype)
        rows = sequence.as_strided((1, tokens, heads, dim), (0, heads, 1, 1))
        return rows.clone(memory_format=torch.contiguous_format)

    def mask_mod(self) -> MaskMod:
        """Returns whether a query sees a key, in a causal problem. Every mask here is causal."""
        window, has_blocks = self.window, self.feature == "blocks"
        block = 128 if self.keys >= 1024 else 8
        document_of = None
        if self.documents:
            lengths = torch.tensor(self.document_lengths, device=self.device)
            document_of = torch.repeat_interleave(lengths).int()

        def sees(batch: Any, head: Any, query: Tensor, key: Tensor) -> Tensor:
            seen = key <= query
            if window >= 0:
                seen = seen & (key >= query - window)
            if document_of is not None:
                seen = seen & (document_of[query] == document_of[key])
            if has_blocks:
                seen = seen & ((key < block) | (query // block % 4 == key // block % 4))
            return seen

        return sees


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
    has_ranges = problem.documents or problem.window >= 0
    if has_ranges and name == "flash" and problem.device != "cpu":
        return flash_with_masks(problem, q, k, v)
    needs_bias = problem.window >= 0 or problem.feature in ("alibi", "blocks")
    attend = partial(sdpa, name, problem, dense_bias(problem) if needs_bias else None)
    if not problem.documents:
        return partial(attend, q, k, v)
    lengths = problem.document_lengths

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
        is_causal=problem.causal and bias is None,
    )
    if name == "flash" and problem.value_dim < problem.dim:
        padded = pad(v, (0, problem.dim - problem.value_dim))
        return by_heads(attend, q, k, padded)[..., : problem.value_dim]
    return by_heads(attend, q, k, v)


def dense_bias(problem: Problem) -> Tensor:
    """Returns the mask and any ALiBi as [1, heads or 1, queries, keys]."""
    slopes = problem.slopes.tolist() if problem.feature == "alibi" else [0.0]
    shape = (1, len(slopes), problem.queries, problem.keys)
    if len(slopes) * problem.queries * problem.keys > LARGEST_DENSE_MASK:
        raise NotImplementedError("This back end would need too large a dense mask.")
    keys = torch.arange(problem.keys, dtype=torch.int32, device=problem.device)
    queries = keys[:, None]
    hidden = ~problem.mask_mod()(0, 0, queries, keys)
    bias = torch.empty(shape, dtype=problem.dtype, device=problem.device)
    for head, slope in enumerate(slopes):
        bias[0, head] = slope * (keys - queries)
    return bias.masked_fill_(hidden, -torch.inf)


def flash_with_masks(problem: Problem, q: Tensor, k: Tensor, v: Tensor) -> Call:
    """Calls the flash operator directly, since the public function has no varlen or window option."""
    flash = torch.ops.aten._flash_attention_forward
    if not problem.documents:
        window = {"window_size_left": problem.window, "window_size_right": 0}
        sizes = (q.size(1), k.size(1))
        return lambda: flash(q, k, v, None, None, *sizes, 0.0, True, False, **window)[0]
    starts = torch.tensor(problem.documents, dtype=torch.int32, device=q.device)
    longest = max(problem.document_lengths)
    rest = (starts, starts, longest, longest, 0.0, True, False)
    # The gradient of squeeze is a view, where that of indexing would be a copy.
    return lambda: flash(q.squeeze(0), k.squeeze(0), v.squeeze(0), *rest)[0].unsqueeze(
        0
    )


@lru_cache(maxsize=1)
def flex_function(problem: Problem) -> Callable[..., Tensor]:
    """Returns FlexAttention, compiled for this problem's exact shape. All its rounds share it."""
    if problem.dropout:
        raise NotImplementedError("FlexAttention has no dropout.")
    slopes = problem.slopes

    def capped(score: Tensor, batch: Any, head: Any, query: Any, key: Any) -> Tensor:
        return SOFTCAP * torch.tanh(score * (1 / SOFTCAP))

    def biased(score: Tensor, batch: Any, head: Any, query: Any, key: Any) -> Tensor:
        return score + slopes[head] * (key - query)

    # PyTorch compiles a function for only a few shapes, unless it forgets the earlier ones.
    torch.compiler.reset()
    # A backward pass that may overwrite its saved tensors cannot be repeated.
    torch._functorch.config.donated_buffer = False
    # Rehearsals trace the call but generate no code, which would take the CPU minutes.
    backend = "eager" if problem.device == "cpu" else "inductor"
    return partial(
        torch.compile(flex_attention, dynamic=False, fullgraph=True, backend=backend),
        score_mod={"softcap": capped, "alibi": biased}.get(problem.feature),
        block_mask=flex_block_mask(problem) if problem.causal else None,
    )


def flex_block_mask(problem: Problem) -> BlockMask:
    """Builds the mask in strips of queries, since create_block_mask holds a flag for every pair."""
    sees = problem.mask_mod()

    def strip(first: int) -> BlockMask:
        return create_block_mask(
            lambda batch, head, query, key: sees(batch, head, first + query, key),
            None,
            None,
            min(MASK_STRIP, problem.queries - first),
            problem.keys,
            problem.device,
        )

    strips = [strip(first) for first in range(0, problem.queries, MASK_STRIP)]
    fields = ("kv_num_blocks", "kv_indices", "full_kv_num_blocks", "full_kv_indices")
    return BlockMask.from_kv_blocks(
        **{
            name: torch.cat([getattr(each, name) for each in strips], 2)
            for name in fields
        },
        mask_mod=sees,
        seq_lengths=(problem.queries, problem.keys),
    )
