"""Rewrites the cases of attention-cases whose names start with `masks-`.

It needs PyTorch and safetensors.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

CASES = Path(__file__).resolve().parent.parent / "resources" / "attention-cases"
TYPE_NAMES = {torch.float32: "F32", torch.bfloat16: "BF16", torch.float16: "F16"}


@dataclass
class Case:
    name: str
    description: str
    inputs: dict[str, Tensor]  # q, k, v and dout are [batch, seq, heads, dim]
    visible: Tensor  # all masks together; broadcasts to [batch, heads, queries, keys]
    args: list[str] = field(default_factory=list)
    # For q, k, v or dout, the tokens that hold NaN in the file, [batch, seq].
    padding: dict[str, Tensor] = field(default_factory=dict)


def random_inputs(
    dtype: torch.dtype,
    batch: int,
    lengths: tuple[int, int],
    heads: tuple[int, int],
    dims: tuple[int, int] = (8, 8),
) -> dict[str, Tensor]:
    """The lengths and heads are those of q and k, and the dims those of k and v."""
    shapes = {
        "q": (batch, lengths[0], heads[0], dims[0]),
        "k": (batch, lengths[1], heads[1], dims[0]),
        "v": (batch, lengths[1], heads[1], dims[1]),
        "dout": (batch, lengths[0], heads[0], dims[1]),
    }
    return {name: torch.randn(shape).to(dtype) for name, shape in shapes.items()}


def causal(queries: int, keys: int) -> Tensor:
    return torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)


def left_padding() -> Case:
    real = torch.arange(70) >= torch.tensor([[0], [67], [21]])
    return Case(
        "f32-left-padding",
        "A tokenizer's attention_mask under the causal mask, with NaN in the padding.",
        random_inputs(torch.float32, 3, (70, 70), (2, 1))
        | {"attention_mask": real.long()},
        causal(70, 70) & real[:, None, None],
        ["--causal"],
        {name: ~real for name in ("q", "k", "v", "dout")},
    )


def key_ranges() -> Case:
    # Some ranges overlap, some are empty, and query 5 has no key.
    ranges = torch.randint(0, 76, (2, 40, 2, 2)).sort().values.int()
    ranges[:, 5] = 9
    key = torch.arange(75)
    visible = ((ranges[..., :1] <= key) & (key < ranges[..., 1:])).any(2)
    padded = torch.rand(2, 75) < 0.2
    inputs = random_inputs(torch.bfloat16, 2, (40, 75), (2, 2)) | {
        "key_ranges": ranges,
        "key_padding_mask": torch.zeros(2, 75).masked_fill(padded, -math.inf),
        "dlse": torch.randn(2, 2, 40),
    }
    return Case(
        "bf16-key-ranges-dlse",
        "Two ranges for each query, a float key_padding_mask over NaN, and a gradient through lse.",
        inputs,
        (visible & ~padded[:, None])[:, None],
        padding={"k": padded, "v": padded},
    )


def separate_documents() -> Case:
    queries, keys = [5, 0, 30, 4, 12], [41, 6, 30, 0, 7]
    inputs = random_inputs(torch.float16, 1, (sum(queries), sum(keys)), (4, 2))
    for name, lengths in (("cu_seqlens_q", queries), ("cu_seqlens_k", keys)):
        inputs[name] = torch.tensor([0, *lengths]).cumsum(0).int()
    return Case(
        "f16-separate-cu-seqlens",
        "Documents with fewer, as many and more queries than keys, and with an empty side.",
        inputs,
        torch.block_diag(*map(causal, queries, keys)),
        ["--causal"],
    )


def bool_mask() -> Case:
    real_queries, real_keys = torch.rand(2, 33) < 0.8, torch.rand(2, 67) < 0.8
    mask = torch.rand(2, 1, 33, 67) < 0.5
    mask &= real_queries[:, None, :, None] & real_keys[:, None, None]
    return Case(
        "f32-bool-attn-mask",
        "A random mask for each batch row, with NaN in the queries and keys that it hides whole.",
        random_inputs(torch.float32, 2, (33, 67), (3, 1)) | {"attn_mask": mask},
        mask,
        padding={
            "q": ~real_queries,
            "dout": ~real_queries,
            "k": ~real_keys,
            "v": ~real_keys,
        },
    )


def t5_bias() -> Case:
    distance = torch.arange(37) - torch.arange(37)[:, None]
    bucket = (distance.abs() + 1).log2().long() + 6 * (distance > 0)
    real = torch.arange(37) < torch.tensor([[37], [20]])
    inputs = random_inputs(torch.float32, 2, (37, 37), (3, 3)) | {
        "bias": torch.randn(3, 12)[:, bucket][None],
        "attention_mask": real,
    }
    return Case(
        "f32-t5-bias",
        "A bias by head and bucket of distance, whose gradient is summed over a padded batch.",
        inputs,
        real[:, None, None],
        ["--scale", "1"],
    )


def latent_attention() -> Case:
    mask = torch.randn(3, 11).masked_fill(torch.rand(3, 11) < 0.3, -math.inf).bfloat16()
    return Case(
        "bf16-d576-v512",
        "The head dims of latent attention, with a float attn_mask of two axes.",
        random_inputs(torch.bfloat16, 1, (3, 11), (2, 1), (576, 512))
        | {"attn_mask": mask},
        mask.isfinite(),
    )


def cases() -> Iterator[Case]:
    makers = [
        left_padding,
        key_ranges,
        separate_documents,
        bool_mask,
        t5_bias,
        latent_attention,
    ]
    for seed, make in enumerate(makers):
        torch.manual_seed(seed)
        yield make()


def results(case: Case, dtype: torch.dtype) -> dict[str, Tensor]:
    """Plain attention and its autograd in this type. The softmax is in f32 or wider."""
    wide = torch.promote_types(dtype, torch.float32)
    leaves = {
        name: tensor.to(dtype).clone().requires_grad_()
        for name, tensor in case.inputs.items()
        if name in ("q", "k", "v", "bias")
    }
    q, k, v = (
        leaves[name].transpose(1, 2) for name in "qkv"
    )  # [batch, heads, seq, dim]
    k, v = (it.repeat_interleave(q.size(1) // it.size(1), 1) for it in (k, v))
    has_scale = "--scale" in case.args
    scale = (
        float(case.args[case.args.index("--scale") + 1])
        if has_scale
        else q.size(3) ** -0.5
    )

    added = leaves.get("bias", torch.zeros(1, dtype=dtype))
    if "attn_mask" in case.inputs and case.inputs["attn_mask"].is_floating_point():
        added = added + case.inputs["attn_mask"].to(dtype)
    added = torch.where(case.visible, added, -math.inf)
    sees_keys = case.visible.any(-1, keepdim=True)
    # A row of -inf would make its gradients NaN.
    scores = torch.where(sees_keys, scale * q @ k.mT + added, 0).to(wide)
    out = (scores.softmax(-1) * sees_keys).to(dtype) @ v
    lse = torch.where(sees_keys[..., 0], scores.logsumexp(-1), -math.inf)
    if dtype == torch.float64:
        fused = scaled_dot_product_attention(q, k, v, added, scale=scale)
        torch.testing.assert_close(out, fused, rtol=0, atol=1e-12)

    out = out.transpose(1, 2)
    dlse = case.inputs.get("dlse", torch.zeros_like(lse))
    torch.autograd.backward([out, lse], [case.inputs["dout"].to(dtype), dlse.to(wide)])
    named = {"out": out, "lse": lse} | {
        f"d{name}": leaf.grad for name, leaf in leaves.items()
    }
    return {name: tensor.detach().double() for name, tensor in named.items()}


def tolerances(exact: dict[str, Tensor], case: Case) -> dict[str, float]:
    """A multiple of plain PyTorch's error, as in FlashAttention's tests, plus a floor."""
    dtype = case.inputs["q"].dtype
    plain = results(case, dtype)
    largest = {name: float(it[it.isfinite()].abs().max()) for name, it in exact.items()}
    arithmetic = 1e-5 + 2**-22 * largest["lse"]
    allowed = {}
    for name, want in exact.items():
        error = float((plain[name] - want)[want.isfinite()].abs().max())
        rounding = largest[name] * torch.finfo(dtype).eps / 2
        floor = (
            arithmetic
            if name == "lse"
            else arithmetic * max(largest[name], 2) + rounding
        )
        allowed[name] = float(
            f"{(2 if name in ('out', 'lse') else 3) * error + floor:.3g}"
        )
    return allowed


def write(case: Case) -> None:
    folder = CASES / f"masks-{case.name}"
    folder.mkdir(exist_ok=True)
    inputs = {name: tensor.contiguous() for name, tensor in case.inputs.items()}
    for name, tokens in case.padding.items():
        inputs[name] = inputs[name].masked_fill(tokens[..., None, None], math.nan)
    save_file(inputs, folder / "input.safetensors")
    exact = results(case, torch.float64)
    expected = {name: tensor.float().contiguous() for name, tensor in exact.items()}
    save_file(expected, folder / "expected.safetensors")
    fields = {
        "description": case.description,
        "args": case.args,
        "dtype": TYPE_NAMES[inputs["q"].dtype],
        "inputs": list(inputs),
        "tolerance": tolerances(exact, case),
    }
    lines = ",\n".join(
        f'  "{name}": {json.dumps(value)}' for name, value in fields.items()
    )
    (folder / "case.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    for each in cases():
        write(each)
