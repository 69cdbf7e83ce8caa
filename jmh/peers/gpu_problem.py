"""The GPU check's attention problems, and their inputs.

The package `workload` of samples/gpu-check defines the same problems. Tensors are
[batch, tokens, heads, dim], as a model's projections leave them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from gpu_masks import Mask, MaskMod
from torch import Tensor

Json = dict[str, Any]

SOFTCAP = 5.0
DROPOUT = 0.1
WORD = 0xFFFFFFFF
T5_BUCKETS = 32
T5_EXACT_DISTANCES = 8


def t5_bucket(offset: int) -> int:
    """Returns the bucket of `key - query`. After the exact distances, each doubling has two."""
    bucket = abs(offset)
    if bucket >= T5_EXACT_DISTANCES:
        log2 = (offset**2 // T5_EXACT_DISTANCES**2).bit_length() - 1
        bucket = min(T5_EXACT_DISTANCES + log2, T5_BUCKETS // 2 - 1)
    return bucket + (T5_BUCKETS // 2 if offset > 0 else 0)


@dataclass(frozen=True)
class Problem:
    batch: int
    queries: int
    keys: int
    heads: int
    kv_heads: int
    dim: int
    value_dim: int
    mask: Mask
    feature: str
    device: str

    @classmethod
    def of(cls, spec: Json, device: str) -> Self:
        numbers = tuple(tuple(row) for row in spec["mask"]["numbers"])
        return cls(
            spec["batch"],
            spec["queries"],
            spec["keys"],
            spec["heads"],
            spec["kvHeads"],
            spec["dim"],
            spec["valueDim"],
            Mask(spec["mask"]["kind"], numbers, spec["queries"], spec["keys"], device),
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
    def has_t5_bias(self) -> bool:
        return self.mask.kind.endswith("t5-bias")

    @property
    def trains_bias(self) -> bool:
        return self.mask.kind == "trainable-t5-bias"

    @cached_property
    def slopes(self) -> Tensor:
        return 2 ** (
            -8 * torch.arange(1, self.heads + 1, device=self.device) / self.heads
        )

    def inputs(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns q, k, v and dout. The dout of padding is 0, as a loss over real tokens makes it."""
        of_queries = (self.batch, self.queries, self.heads)
        of_keys = (self.batch, self.keys, self.kv_heads)
        k = self.random_rows(2, *of_keys, self.dim)
        if self.feature == "latent":
            v = k[..., : self.value_dim].detach()
        else:
            v = self.random_rows(3, *of_keys, self.value_dim)
        dout = self.without_padding(self.random_rows(4, *of_queries, self.value_dim))
        return self.random_rows(1, *of_queries, self.dim), k, v, dout

    def without_padding(self, rows: Tensor) -> Tensor:
        """Returns a tensor with a row for each query, with zeros for those that are padding."""
        padded = self.mask.padded_queries()
        return rows if padded is None else rows.masked_fill(padded[..., None, None], 0)

    def random_rows(
        self, seed: int, batch: int, tokens: int, heads: int, dim: int
    ) -> Tensor:
        """Returns a tensor whose rows are overlapping slices of one random sequence."""
        index = torch.arange(batch * tokens * heads + dim, device=self.device)
        bits = (index + seed * 0x9E3779B9) & WORD
        # The factors are written as signed words, so that no product passes 63 bits.
        bits = ((bits ^ (bits >> 16)) * (0x85EBCA6B - (1 << 32))) & WORD
        bits = ((bits ^ (bits >> 13)) * (0xC2B2AE35 - (1 << 32))) & WORD
        bits ^= bits >> 16
        total = (bits & 255) + ((bits >> 8) & 255) + ((bits >> 16) & 255) + (bits >> 24)
        sequence = ((total - 510).float() / 147.8).to(self.dtype)
        strides = (tokens * heads, heads, 1, 1)
        rows = sequence.as_strided((batch, tokens, heads, dim), strides)
        return rows.clone(memory_format=torch.contiguous_format)

    def t5_bias_by_offset(self) -> Tensor:
        """Returns T5's bias as [heads, offsets]. A pair's offset is `key - query + keys - 1`."""
        weights = self.random_rows(5, 1, T5_BUCKETS, self.heads, 1)[0, :, :, 0]
        buckets = [t5_bucket(offset) for offset in range(1 - self.keys, self.keys)]
        return weights[buckets].T.contiguous()

    @cached_property
    def t5_bias(self) -> Tensor:
        """T5's bias as [heads, queries, keys]."""
        rows = self.t5_bias_by_offset().unfold(1, self.keys, 1).flip(1)
        return rows.contiguous().requires_grad_(self.trains_bias)

    def mask_mod(self) -> MaskMod:
        """Returns whether a query sees a key, for a mask that does not show all."""
        sees = self.mask.mask_mod()
        if self.feature != "blocks":
            return sees
        block = 128 if self.keys >= 1024 else 8
        return lambda batch, head, query, key: (
            sees(batch, head, query, key)
            & ((key < block) | (query // block % 4 == key // block % 4))
        )
