#!/usr/bin/env python3
"""Continues a text of bytes greedily with transformers, as `ulysses generate --json` does."""

import argparse
import json
import time
from pathlib import Path

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--prompt-file", type=Path, required=True)
    parser.add_argument("--max-tokens", type=int, required=True)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        args.model,
        dtype=torch.float32,
        attn_implementation="sdpa",
        local_files_only=True,
    )
    prompt = torch.tensor([list(args.prompt_file.read_bytes())])
    with torch.inference_mode():
        model(prompt[:, :256])  # starts its threads and loads its kernels
        ids: list[int] = []
        times = [time.perf_counter()]
        cache = None
        while len(ids) < args.max_tokens:
            new = torch.tensor([ids[-1:]]) if ids else prompt
            output = model(new, past_key_values=cache, use_cache=True, logits_to_keep=1)
            cache = output.past_key_values
            ids.append(int(output.logits[0, -1].argmax()))
            times.append(time.perf_counter())
    report = {
        "ids": ids,
        "prefillSeconds": times[1] - times[0],
        "decodeTokensPerSecond": (len(ids) - 1) / (times[-1] - times[1]),
        "versions": f"transformers {transformers.__version__} on PyTorch {torch.__version__}",
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
