#!/usr/bin/env python3
"""Compares `ulysses` with transformers on folders of PyTorch weights and a tokenizer.model.

It needs PyTorch, transformers, sentencepiece and protobuf, and samples/transformer/src/test/python
on PYTHONPATH. One of the weight files may take over 4 GiB of memory and of disk.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers
from common import ROOT, ulysses_json, verdict
from make_torch_cases import CONFIG, FORMS, WEIGHTS, new_model, save

VOCABULARY = 2000
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "eos_token_id": None,
}
LLAMA = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
TOKENIZERS: list[tuple[str, str, dict[str, Any]]] = [
    ("llama", "identity", LLAMA),
    ("mistral", "identity", LLAMA | {"legacy": True}),
    ("llama", "identity", LLAMA | {"legacy": True, "add_eos_token": True}),
    ("qwen3", "identity", LLAMA | {"add_prefix_space": False}),
    ("mistral", "nmt_nfkc", {"add_eos_token": True}),
    ("llama", "identity", {"tokenizer_class": "CodeLlamaTokenizer"}),
]


def write_weights(folder: Path, family: str, form: str) -> None:
    settings = {"model_type": family, "tie_word_embeddings": random.random() < 0.5}
    model = new_model(CONFIG | SIZES | settings)
    model.config.save_pretrained(folder)
    if form == "over 4 GiB":
        first = {"v_head.weight": torch.zeros(2**30 + 1)}
        torch.save(first | model.state_dict(), folder / WEIGHTS)
    else:
        save(model, form, folder)


def write_tokenizer(folder: Path, lines: list[str], rules: str) -> None:
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=file,
            model_type="bpe",
            vocab_size=VOCABULARY - 5,  # CodeLlama adds five
            byte_fallback=True,
            normalization_rule_name=rules,
            remove_extra_whitespaces=False,
            allow_whitespace_only_pieces=True,
            control_symbols=["[INST]"],
            user_defined_symbols=["<tool>"],
            minloglevel=2,
        )


def agrees(folder: Path, text: str, name: str) -> bool:
    """Compares the loss, which depends on every token id and logit, and then the generated text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    # Suppress the high bytes: they would form invalid UTF-8, which the two decoders replace differently.
    high = tokenizer.convert_tokens_to_ids([f"<0x{it:X}>" for it in range(128, 256)])
    (folder / "generation_config.json").write_text(
        json.dumps({"suppress_tokens": high})
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    ids = torch.tensor([tokenizer(text).input_ids])
    expected = model(ids, labels=ids).loss.item()
    data = folder / "data.jsonl"
    data.write_text(json.dumps({"text": text}) + "\n")
    on_model = ["--device", "cpu", "--model", folder]
    step = ["--steps", 1, "--ranks", 3, "--seq", ids.shape[1], "--data", data]
    loss = ulysses_json("train", *on_model, *step)["loss"]

    prompt = ids[:, :20]
    new = model.generate(prompt, max_new_tokens=30, do_sample=False)[0, 20:].tolist()
    listed = ",".join(map(str, prompt[0].tolist()))
    ours = ulysses_json(
        "generate", *on_model, "--max-tokens", 30, "--prompt-ids", listed
    )
    start = prompt[0].tolist()
    before, whole = tokenizer.decode([start, start + new], skip_special_tokens=True)
    return verdict(
        abs(loss - expected) < 1e-5 * expected
        and ours["ids"] == new
        and before + ours["text"] == whole,
        f"{name}: loss {loss:.6f} and {expected:.6f} over {ids.shape[1]} tokens",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    random.seed(seed)
    torch.manual_seed(seed)
    pages = sorted((ROOT / "docs").glob("*.md"))
    lines = [line for page in pages for line in page.read_text().splitlines()]
    forms = random.sample([*FORMS, "over 4 GiB"], len(TOKENIZERS))
    passed = True
    for form, (family, rules, settings) in zip(forms, TOKENIZERS):
        odd = "  [INST] a<tool>b </s> c \ufb01ne cafe\u0301 \u65e5\u672c \U0001f642\t."
        text = "\n".join(["A start" + " in ASCII" * 10, *random.sample(lines, 30), odd])
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_weights(folder, family, form)
            write_tokenizer(folder, lines, rules)
            (folder / "tokenizer_config.json").write_text(json.dumps(settings))
            passed &= agrees(folder, text, f"{family}, {form}, {rules}, {settings}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
