#!/usr/bin/env python3
"""Trains a Hugging Face folder on one row with transformers, as `ulysses train --json` does."""

import argparse
import json
import time
from pathlib import Path

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument(
        "--data", type=Path, required=True, help="one line with input_ids or text"
    )
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(
        args.model,
        dtype=torch.float32,
        attn_implementation="sdpa",
        local_files_only=True,
        output_loading_info=True,
    )
    if any(loading.values()):
        raise SystemExit(f"{args.model} did not load cleanly: {loading}")
    line = json.loads(args.data.read_text())
    if "text" in line:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            args.model, local_files_only=True
        )
        line["input_ids"] = [*tokenizer.encode(line["text"]), model.config.eos_token_id]
    ids = torch.tensor([line["input_ids"]])
    groups = [
        {
            "params": [w for w in model.parameters() if w.dim() == axes],
            "weight_decay": decay,
        }
        for axes, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.95), fused=True)
    model.train()
    for _ in range(args.steps):
        start = time.perf_counter()
        loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        report = {
            "loss": loss.item(),
            "seconds": time.perf_counter() - start,
            "tokens": ids.numel(),
            "versions": f"transformers {transformers.__version__} on PyTorch {torch.__version__}",
        }
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
