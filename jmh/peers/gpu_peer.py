#!/usr/bin/env python3
"""A peer of the GPU check: one of PyTorch's attention back ends, or a step of transformers.

It prints that it is ready, and then answers each JSON request on its standard input with a line of
JSON. TimingRequest.java and TimingResponse.java of samples/gpu-check describe the two. The rules of
timing are those of EventTimer.java.
"""

import argparse
import gc
import json
import multiprocessing
import os
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from gpu_attention import BACK_ENDS, Call, forward_pass, selected
from gpu_flex import kernel_options, with_tiles_that_fit
from gpu_problem import Json, Problem
from torch import Tensor
from torch.nn.functional import cross_entropy

LONG_SECONDS = 0.02
BATCH_SECONDS = 0.008
BATCHES = 3
# These back ends compile nothing, so a first call that takes VERY_LONG_SECONDS is a fair sample.
PRECOMPILED = ("flash", "efficient")
VERY_LONG_SECONDS = 1
MOST_COMPILERS = 12
TRAINING_STEPS = 4  # timed, after as many steps of warm-up
LOSS_TILE = 8192

Sample = tuple[float, float]


def batch(call: Call, calls: int, device: str) -> Sample:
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


def measure(call: Call, warm_seconds: float, device: str) -> list[Sample]:
    def calls_in_a_batch() -> int:
        return int(min(max(BATCH_SECONDS / sample[0], 2), 500))

    sample = batch(call, 1, device)
    if sample[0] >= LONG_SECONDS:
        return [sample]
    warm_until = time.perf_counter() + warm_seconds
    while time.perf_counter() < warm_until:
        sample = batch(call, calls_in_a_batch(), device)
    return [batch(call, calls_in_a_batch(), device) for _ in range(BATCHES)]


def first_call(name: str, kind: str, problem: Problem) -> tuple[Call, Sample, Tensor]:
    """Sets up the call that a request times, and makes it once. Also returns its time and probe."""

    def attempt() -> tuple[Call, Sample, Tensor]:
        q, k, v, dout = problem.inputs()
        inputs = [each.requires_grad_(kind == "backward") for each in (q, k, v)]
        call = forward_pass(name, problem, *inputs)
        if kind == "backward":
            inputs += [problem.t5_bias] if problem.trains_bias else []
            call = partial(torch.autograd.grad, call(), inputs, dout, retain_graph=True)
        results = []
        sample = batch(lambda: results.append(call()), 1, problem.device)
        return call, sample, probe_of(kind, problem, results[0])

    return with_tiles_that_fit(problem, attempt) if name == "flex" else attempt()


def probe_of(kind: str, problem: Problem, result: Any) -> Tensor:
    """Returns the rows of a result that ResultCheck.java returns of ours."""
    query = 2 * (problem.queries - 1) // 3
    if kind == "backward":
        _, dk, _, *dbias = result
        rows = [dk[:, problem.keys // 3, -1], *(each[-1, query] for each in dbias)]
    else:
        rows = [problem.without_padding(result)[:, query, -1]]
    return torch.cat([each.flatten().float() for each in rows])


def time_attention(name: str, request: Json, device: str) -> Json:
    problem = Problem.of(request["problem"], device)
    with selected(name, problem.feature, device):
        call, first, probe = first_call(name, request["kind"], problem)
        # PyTorch's dropout drops other weights than ours, so the results cannot be compared.
        row = [] if problem.dropout else probe.nan_to_num(1e30, 1e30, 1e30).tolist()
        options = kernel_options(problem) if name == "flex" else {}
        kernel = f"{name} with {options}" if options else name
        if request["profiles"]:
            with torch.cuda.profiler.profile():
                batch(call, 1, device)
            return answer_of(kernel, [], row)
        if name in PRECOMPILED and first[0] >= VERY_LONG_SECONDS:
            return answer_of(kernel, [first], row)
        return answer_of(kernel, measure(call, request["warmSeconds"], device), row)


def compile_kernels(name: str, device: str, line: str) -> None:
    """Makes a request's first call, which leaves the compiled kernels in PyTorch's cache."""
    request = json.loads(line)
    try:
        first_call(name, request["kind"], Problem.of(request["problem"], device))
    finally:
        free_memory(device)


def compile_in_parallel(name: str, device: str, requests: Path) -> None:
    workers = min(max(len(os.sched_getaffinity(0)) * 3 // 4, 1), MOST_COMPILERS)
    # Otherwise each worker would start a process for every processor.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    lines = requests.read_text().splitlines()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(compile_kernels, name, device, line) for line in lines]
    # A failure stops no other job. The timing of its request reports it.
    for failure in filter(None, (job.exception() for job in jobs)):
        traceback.print_exception(failure)


def training_step(request: Json, device: str, checkpointed: int) -> Call:
    """Trains as `ulysses train --dtype bf16` does: f32 weights and AdamW, with a clipped gradient.

    If any layers are checkpointed, the loss is tiled too, since all the logits would not fit.
    """
    import transformers

    settings = json.loads(Path(request["model"]).read_text())
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**settings), attn_implementation="sdpa"
        )
        ids = torch.randint(settings["vocab_size"], (1, request["problem"]["queries"]))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    model.train()
    if checkpointed:
        model.gradient_checkpointing_enable({"use_reentrant": False})
        for layer in model.model.layers[checkpointed:]:
            layer.gradient_checkpointing = False

    def whole_loss() -> None:
        with torch.autocast(device, torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()

    def tiled_loss() -> None:
        with torch.autocast(device, torch.bfloat16):
            hidden = model.model(ids, use_cache=False).last_hidden_state[0, :-1]
        tiles = [each.requires_grad_() for each in hidden.detach().split(LOSS_TILE)]
        for tile, labels in zip(tiles, ids[0, 1:].split(LOSS_TILE), strict=True):
            with torch.autocast(device, torch.bfloat16):
                loss = cross_entropy(model.lm_head(tile), labels, reduction="sum")
            (loss / len(hidden)).backward()
        hidden.backward(torch.cat([each.grad for each in tiles]))

    def step() -> None:
        (tiled_loss if checkpointed else whole_loss)()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_training(request: Json, device: str) -> Json:
    """Checkpoints as few layers as the GPU's memory allows."""
    import transformers

    def steps(checkpointed: int) -> list[Sample]:
        step = training_step(request, device, checkpointed)
        return [batch(step, 1, device) for _ in range(2 * TRAINING_STEPS)]

    layers = json.loads(Path(request["model"]).read_text())["num_hidden_layers"]
    for checkpointed in range(layers + 1):
        with suppress(torch.OutOfMemoryError):
            name = f"transformers {transformers.__version__}"
            name += f", checkpointing {checkpointed} of {layers} layers"
            return answer_of(name, steps(checkpointed)[TRAINING_STEPS:], [])
        free_memory(device)
    raise RuntimeError(
        "The step does not fit the GPU, even with gradient checkpointing."
    )


def free_memory(device: str) -> None:
    gc.collect()
    if device == "cuda":
        # After a fault this throws, and the check then starts a new process.
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def answer_of(
    kernel: str,
    samples: list[Sample],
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
    except (RuntimeError, ValueError, ImportError) as failure:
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
    parser.add_argument(
        "--compile",
        type=Path,
        metavar="FILE",
        help="only compiles this file's requests",
    )
    args = parser.parse_args()
    warnings.simplefilter("once")
    if args.compile:
        compile_in_parallel(args.name, args.device, args.compile)
        return

    if args.name == "transformers":
        # Near the limit of memory, fragmentation would force it to checkpoint more layers.
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    print(json.dumps({"ready": version(args.device)}), flush=True)
    gc.freeze()  # so that a collection need not walk PyTorch's own objects
    for line in [args.request] if args.request else sys.stdin:
        print(line.strip(), file=sys.stderr, flush=True)
        result = answer(args.name, json.loads(line), args.device)
        free_memory(args.device)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
