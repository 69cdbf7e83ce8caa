#!/usr/bin/env python3
"""A peer of the GPU check: one of PyTorch's attention back ends, or a step of transformers.

It prints that it is ready, and then answers each JSON request on its standard input with a line of
JSON. TimingRequest.java and TimingResponse.java of samples/gpu-check describe the two. The inputs are
those of RandomRows.java, and the rules of timing those of EventTimer.java.
"""

import argparse
import gc
import json
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

BACK_ENDS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
LONG_SECONDS = 0.02
BATCH_SECONDS = 0.008
BATCHES = 3
TRAINING_STEPS = 4  # timed, after as many steps of warm-up
WORD = 0xFFFFFFFF

Json = dict[str, Any]
Call = Callable[[], Any]


def random_rows(
    seed: int, tokens: int, heads: int, dim: int, device: str
) -> torch.Tensor:
    """Returns [1, tokens, heads, dim], whose rows are overlapping slices of one random sequence."""
    bits = (
        torch.arange(tokens * heads + dim, device=device) + seed * 0x9E3779B9
    ) & WORD
    # The factors are written as signed words, so that no product passes 63 bits.
    bits = ((bits ^ (bits >> 16)) * (0x85EBCA6B - (1 << 32))) & WORD
    bits = ((bits ^ (bits >> 13)) * (0xC2B2AE35 - (1 << 32))) & WORD
    bits ^= bits >> 16
    total = (bits & 255) + ((bits >> 8) & 255) + ((bits >> 16) & 255) + (bits >> 24)
    sequence = ((total - 510).float() / 147.8).bfloat16()
    return sequence.as_strided((1, tokens, heads, dim), (0, heads, 1, 1)).clone(
        memory_format=torch.contiguous_format
    )


def fused(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
) -> torch.Tensor:
    """Takes and returns [batch, tokens, heads, dim], as a model's projections do."""
    return scaled_dot_product_attention(
        q.transpose(1, 2),
        k.transpose(1, 2),
        v.transpose(1, 2),
        is_causal=causal,
        enable_gqa=q.size(2) != k.size(2),
    ).transpose(1, 2)


def flash_with_masks(
    problem: Json, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor
) -> Call:
    """Calls the flash operator directly, since the public function has no varlen or window option."""
    flash = torch.ops.aten._flash_attention_forward
    if not problem["documents"]:
        window = {"window_size_left": problem["window"], "window_size_right": 0}
        sizes = (q.size(1), k.size(1))
        return lambda: flash(q, k, v, None, None, *sizes, 0.0, True, False, **window)[0]
    starts = torch.tensor(problem["documents"], dtype=torch.int32, device=q.device)
    longest = max(end - start for start, end in pairwise(problem["documents"]))
    rest = (starts, starts, longest, longest, 0.0, True, False)
    # The gradient of squeeze is a view, where that of indexing would be a copy.
    return lambda: flash(q.squeeze(0), k.squeeze(0), v.squeeze(0), *rest)[0].unsqueeze(
        0
    )


def attention(
    name: str, problem: Json, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor
) -> Call:
    """Returns the quickest forward pass that a back end has for the problem."""
    if problem["window"] < 0 and not problem["documents"]:
        return lambda: fused(q, k, v, problem["causal"])
    if name == "flash" and q.device.type != "cpu":
        return flash_with_masks(problem, q, k, v)
    if problem["window"] >= 0:
        raise NotImplementedError("This back end takes a window only as a dense mask.")
    lengths = [end - start for start, end in pairwise(problem["documents"])]

    def by_documents() -> torch.Tensor:
        pieces = zip(*(each.split(lengths, 1) for each in (q, k, v)), strict=True)
        return torch.cat([fused(a, b, c, True) for a, b, c in pieces], 1)

    return by_documents


def batch(call: Call, calls: int, device: str) -> tuple[float, float]:
    """Returns the seconds that one call takes on the device, and on the host to queue it."""
    events = []
    if device == "cuda":
        events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        torch.cuda.synchronize()
        events[0].record()
        events[0].synchronize()
    began = time.perf_counter()
    for _ in range(calls):
        call()
    seconds = queued = time.perf_counter() - began
    if events:
        events[1].record()
        events[1].synchronize()
        seconds = events[0].elapsed_time(events[1]) / 1e3
    return seconds / calls, queued / calls


def measure(call: Call, warm_seconds: float, device: str) -> list[tuple[float, float]]:
    def calls_in_a_batch() -> int:
        return int(min(max(BATCH_SECONDS / sample[0], 2), 500))

    sample = batch(call, 1, device)
    if sample[0] >= LONG_SECONDS:
        return [sample]
    warm_until = time.perf_counter() + warm_seconds
    while time.perf_counter() < warm_until:
        sample = batch(call, calls_in_a_batch(), device)
    return [batch(call, calls_in_a_batch(), device) for _ in range(BATCHES)]


def time_attention(name: str, request: Json, device: str) -> Json:
    problem = request["problem"]
    queries, keys, dim = problem["queries"], problem["keys"], problem["dim"]
    backward = request["kind"] == "backward"
    q = random_rows(1, queries, problem["heads"], dim, device).requires_grad_(backward)
    k, v = (
        random_rows(seed, keys, problem["kvHeads"], dim, device).requires_grad_(
            backward
        )
        for seed in (2, 3)
    )
    with sdpa_kernel(BACK_ENDS[name]):
        call = attention(name, problem, q, k, v)
        out = call()
        probe = out[0, 2 * (queries - 1) // 3, -1]
        if backward:
            dout = random_rows(4, queries, problem["heads"], dim, device)

            def call() -> Any:
                return torch.autograd.grad(out, (q, k, v), dout, retain_graph=True)

            probe = call()[1][0, keys // 3, -1]
        row = probe.detach().float().nan_to_num(1e30, 1e30, 1e30).tolist()
        if request["profiles"]:
            with torch.cuda.profiler.profile():
                batch(call, 1, device)
            return answer_of(name, [], row)
        return answer_of(name, measure(call, request["warmSeconds"], device), row)


def time_training(request: Json, device: str) -> Json:
    """Trains as `ulysses train --dtype bf16` does: f32 weights and AdamW, with a clipped gradient."""
    import transformers

    settings = json.loads(Path(request["model"]).read_text())
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**settings), attn_implementation="sdpa"
        )
        ids = torch.randint(settings["vocab_size"], (1, request["problem"]["queries"]))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    model.train()

    def step() -> None:
        with torch.autocast(device, torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    samples = [batch(step, 1, device) for _ in range(2 * TRAINING_STEPS)]
    name = f"transformers {transformers.__version__}"
    return answer_of(name, samples[TRAINING_STEPS:], [])


def answer_of(
    kernel: str,
    samples: list[tuple[float, float]],
    probe: list[float],
    refusal: str = "",
) -> Json:
    return {
        "kernel": kernel,
        "seconds": [seconds for seconds, _ in samples],
        "hostSeconds": min((host for _, host in samples), default=0),
        "probe": probe,
        "refusal": refusal,
    }


def answer(name: str, request: Json, device: str) -> Json:
    try:
        if name == "transformers":
            return time_training(request, device)
        return time_attention(name, request, device)
    except (RuntimeError, ImportError) as failure:
        traceback.print_exc()
        return answer_of(name, [], [], f"{failure}\n".splitlines()[0] or repr(failure))


def version(device: str) -> str:
    text = f"PyTorch {torch.__version__}"
    if device == "cuda":
        torch.zeros(1, device=device)  # makes the context before anything is timed
        text += f" with cuDNN {torch.backends.cudnn.version()}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("name", choices=[*BACK_ENDS, "transformers"])
    parser.add_argument("request", nargs="?", help="one request, in place of the input")
    args = parser.parse_args()
    warnings.simplefilter("once")

    print(json.dumps({"ready": version(args.device)}), flush=True)
    gc.freeze()  # so that a collection need not walk PyTorch's own objects
    for line in [args.request] if args.request else sys.stdin:
        print(line.strip(), file=sys.stderr, flush=True)
        result = answer(args.name, json.loads(line), args.device)
        gc.collect()
        if args.device == "cuda":
            # After a fault this throws, and the check then starts a new process.
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
