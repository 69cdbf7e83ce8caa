"""The GPU check's attention problems on FlexAttention."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
from gpu_problem import SOFTCAP, Json, Problem
from torch import Tensor
from torch.nn.attention.flex_attention import (
    BlockMask,
    create_block_mask,
    flex_attention,
)

ScoreMod = Callable[[Tensor, Any, Any, Any, Any], Tensor]

MASK_STRIP = 1024  # the queries whose mask is evaluated at once
WIDEST_TUNED_DIM = 256

# For each problem, how many of its tilings did not fit the GPU's shared memory.
misfits: dict[Problem, int] = {}


def tilings(problem: Problem) -> list[Json]:
    """Returns the kernel options to try, in falling order of the shared memory that they need."""
    if problem.dim <= WIDEST_TUNED_DIM:
        # PyTorch's own choice leaves no room for some tensors that a mask or a bias reads.
        return [{}, {"num_stages": 2}, {"num_stages": 1}]
    # Dim 576 is padded to 1,024, where PyTorch's own forward tiles fit no GPU.
    return [
        {"fwd_BLOCK_N": size, "fwd_num_stages": 1, "fwd_num_warps": 8}
        # In decoding, the rows of a tile are the heads of a group.
        | ({} if problem.queries == 1 else {"fwd_BLOCK_M": size})
        for size in (32, 16)
    ]


def kernel_options(problem: Problem) -> Json:
    return tilings(problem)[misfits.get(problem, 0)]


def with_tiles_that_fit(problem: Problem, first_call: Callable[[], Any]) -> Any:
    """Makes a problem's first call, and repeats it with the next tiling while one does not fit."""
    while True:
        try:
            return first_call()
        except Exception as failure:  # Triton's own errors have no narrower base
            tried = misfits.get(problem, 0) + 1
            if "out of resource" not in str(failure) or tried == len(tilings(problem)):
                raise
            misfits[problem] = tried


def flex_function(problem: Problem) -> Callable[..., Tensor]:
    """Returns FlexAttention for a problem, as a function of [batch, heads, tokens, dim]."""
    if problem.dropout:
        raise NotImplementedError("FlexAttention has no dropout.")
    return partial(
        compiled(problem),
        score_mod=score_mod(problem),
        kernel_options=kernel_options(problem) or None,
    )


@lru_cache(maxsize=1)
def compiled(problem: Problem) -> Callable[..., Tensor]:
    """Compiles for this problem's exact shape, and builds its block mask. All rounds share both."""
    # PyTorch compiles a function for only a few shapes, unless it forgets the earlier ones.
    torch.compiler.reset()
    # A backward pass that may overwrite its saved tensors cannot be repeated.
    torch._functorch.config.donated_buffer = False
    # Rehearsals trace the call but generate no code, which would take the CPU minutes.
    backend = "eager" if problem.device == "cpu" else "inductor"
    return partial(
        torch.compile(flex_attention, dynamic=False, fullgraph=True, backend=backend),
        block_mask=None if problem.mask.shows_all else block_mask(problem),
    )


def score_mod(problem: Problem) -> ScoreMod | None:
    if problem.feature == "softcap":
        return lambda score, batch, head, query, key: (
            SOFTCAP * torch.tanh(score * (1 / SOFTCAP))
        )
    if problem.feature == "alibi":
        slopes = problem.slopes
        return lambda score, batch, head, query, key: (
            score + slopes[head] * (key - query)
        )
    if problem.trains_bias:  # its gradient must have an element for each pair, as ours
        bias = problem.t5_bias
        return lambda score, batch, head, query, key: score + bias[head, query, key]
    if problem.has_t5_bias:
        by_offset, middle = problem.t5_bias_by_offset(), problem.keys - 1
        return lambda score, batch, head, query, key: (
            score + by_offset[head, key - query + middle]
        )
    return None


def block_mask(problem: Problem) -> BlockMask:
    """Builds the mask in strips of queries, since create_block_mask holds a flag for every pair."""
    sees = problem.mask_mod()

    def strip(first: int) -> BlockMask:
        return create_block_mask(
            lambda batch, head, query, key: sees(batch, head, first + query, key),
            problem.batch,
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
