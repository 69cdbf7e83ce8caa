"""The GPU check's masks, as functions for FlexAttention. The other back ends evaluate them densely.

MaskKind.java of samples/gpu-check says what each mask's numbers mean. A function uses arithmetic
where it can. Otherwise it looks up a number for each batch row or query, rather than for each pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

MaskMod = Callable[[Any, Any, Tensor, Tensor], Tensor]


def causal(batch: Any, head: Any, query: Tensor, key: Tensor) -> Tensor:
    return key <= query


def window(earlier: int) -> MaskMod:
    return lambda batch, head, query, key: (key <= query) & (key >= query - earlier)


def within(first: Tensor, end: Tensor) -> MaskMod:
    """Shows each query one range of keys."""
    return lambda batch, head, query, key: (key >= first[query]) & (key < end[query])


def by_token(values: tuple[int, ...], boundaries: tuple[int, ...]) -> list[int]:
    """Repeats a value for each token between two boundaries."""
    parts = zip(values, pairwise(boundaries), strict=True)
    return [value for value, (start, end) in parts for _ in range(start, end)]


@dataclass(frozen=True)
class Mask:
    kind: str
    numbers: tuple[tuple[int, ...], ...]
    queries: int
    keys: int
    device: str

    @property
    def shows_all(self) -> bool:
        return self.kind in ("full", "t5-bias", "trainable-t5-bias")

    def mask_mod(self) -> MaskMod:
        """Returns whether a query sees a key, for a mask that does not show all."""
        builders: dict[str, Callable[[], MaskMod]] = {
            "causal": lambda: causal,
            "documents": self.documents,
            "window": lambda: window(self.numbers[0][0]),
            "right-padded": self.right_padded,
            "left-padded": self.left_padded,
            "key-mask": self.key_mask,
            "cross-documents": self.cross_documents,
            "prefix-lm": self.prefix_lm,
            "image-spans": self.image_spans,
            "chunks": self.chunks,
            "shared-prefix": self.shared_prefix,
            "first-and-window": self.first_and_window,
            "listed-window": self.listed_window,
            "dense": self.dense,
        }
        return builders[self.kind]()

    def padded_queries(self) -> Tensor | None:
        """Returns which queries are padding, as [batch, queries], if the mask has padding."""
        positions = self.positions()[-self.queries :]
        if self.kind == "right-padded":
            return positions >= self.table(self.numbers[0])[:, None]
        if self.kind == "left-padded":
            return positions < self.table(self.numbers[0])[:, None]
        return None

    def table(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.device)

    def positions(self) -> Tensor:
        return torch.arange(self.keys, dtype=torch.int32, device=self.device)

    def documents(self) -> MaskMod:
        [boundaries] = self.numbers
        first = self.table(by_token(boundaries[:-1], boundaries))
        return lambda batch, head, query, key: (key >= first[query]) & (key <= query)

    def right_padded(self) -> MaskMod:
        length = self.table(self.numbers[0])
        return lambda batch, head, query, key: (
            (query < length[batch]) & (key < length[batch])
        )

    def left_padded(self) -> MaskMod:
        padding, cached = self.table(self.numbers[0]), self.keys - self.queries
        return lambda batch, head, query, key: (
            (key >= padding[batch]) & (key <= query + cached)
        )

    def key_mask(self) -> MaskMod:
        shown = torch.ones(len(self.numbers), self.keys, dtype=torch.bool)
        for row, edges in enumerate(self.numbers):
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                shown[row, start:end] = False
        shown = shown.to(self.device)
        return lambda batch, head, query, key: shown[batch, key]

    def cross_documents(self) -> MaskMod:
        of_queries, of_keys = self.numbers
        return within(
            self.table(by_token(of_keys[:-1], of_queries)),
            self.table(by_token(of_keys[1:], of_queries)),
        )

    def prefix_lm(self) -> MaskMod:
        prefix = self.table(self.numbers[0])
        return lambda batch, head, query, key: (key <= query) | (key < prefix[batch])

    def image_spans(self) -> MaskMod:
        last = self.positions().repeat(len(self.numbers), 1)
        for row, edges in enumerate(self.numbers):
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                last[row, start:end] = end - 1
        return lambda batch, head, query, key: key <= last[batch, query]

    def chunks(self) -> MaskMod:
        [[size]] = self.numbers
        return lambda batch, head, query, key: (
            (key <= query) & (key >= query - query % size)
        )

    def shared_prefix(self) -> MaskMod:
        prefix = self.table([row[1] for row in self.numbers])
        first = self.table([by_token(row[:-1], row) for row in self.numbers])
        return lambda batch, head, query, key: (
            (key <= query) & ((key < prefix[batch]) | (key >= first[batch, query]))
        )

    def first_and_window(self) -> MaskMod:
        [[tokens, earlier]] = self.numbers
        return lambda batch, head, query, key: (
            (key <= query) & ((key < tokens) | (key >= query - earlier))
        )

    def listed_window(self) -> MaskMod:
        """Reads the ranges from tensors, as ours does. The kind `window` has the arithmetic."""
        [[earlier]] = self.numbers
        return within((self.positions() - earlier).clamp(min=0), self.positions() + 1)

    def dense(self) -> MaskMod:
        """Reads a flag for each pair, as ours does, since the point stands for any such tensor."""
        [[width, rows, columns]] = self.numbers
        y, x = self.positions() // width, self.positions() % width
        shown = ((y[:, None] - y).abs() <= rows) & ((x[:, None] - x).abs() <= columns)
        return lambda batch, head, query, key: shown[query, key]
