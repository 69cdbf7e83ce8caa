"""Rewrites torch-cases: one tiny model, in the forms that torch.save writes.

It needs PyTorch, transformers, safetensors and sentencepiece.
"""

import argparse
import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import sentencepiece
import torch
import transformers
from safetensors.torch import save_file

CASES = Path(__file__).resolve().parent.parent / "resources" / "torch-cases"
WEIGHTS = "pytorch_model.bin"
FORMS = ["plain", "views", "older", "zip64", "shards"]
CONFIG = {
    "model_type": "llama",
    "vocab_size": 7,
    "hidden_size": 4,
    "intermediate_size": 6,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "tie_word_embeddings": True,
}


def new_model(settings: dict[str, Any]) -> Any:
    """Its weights are exact in bf16 and in f16."""
    config = transformers.AutoConfig.for_model(**settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        weight.data = torch.randint(-127, 128, weight.shape) / 128
    return model


def as_views(state: dict[str, Any]) -> dict[str, Any]:
    """The same values, in mixed types, layouts and classes, with an old Llama's buffer."""
    shared = torch.cat([it.flatten() for it in state.values()])
    parts = shared.split([it.numel() for it in state.values()])
    views = {}
    for i, (name, weight) in enumerate(state.items()):
        transposed = weight.t().contiguous().t()
        views[name] = [
            transposed.bfloat16(),
            parts[i].view(weight.shape),
            torch.nn.Parameter(transposed.half()),
            torch.stack([-weight, weight], -1)[..., 1],
            parts[i].view(weight.shape),
        ][i % 5]
        if i > 5:
            views[name].note = "an attribute"
    views["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(1)
    return views


def save(model: Any, form: str, folder: Path) -> None:
    state = model.state_dict()
    if form == "shards":
        names = {it: f"pytorch_model-{i % 2}.bin" for i, it in enumerate(state)}
        for file in set(names.values()):
            shard = {it: state[it].half() for it in state if names[it] == file}
            torch.save(shard, folder / file)
        index = {"metadata": {}, "weight_map": names}
        (folder / f"{WEIGHTS}.index.json").write_text(json.dumps(index) + "\n")
        return
    state = as_views(state) if form in ("views", "older") else state
    torch.save(state, folder / WEIGHTS, _use_new_zipfile_serialization=form != "older")
    if form == "zip64":
        # Every size and offset is then stored as those above 4 GiB are.
        with zipfile.ZipFile(folder / WEIGHTS) as old:
            entries = {name: old.read(name) for name in old.namelist()}
        with (
            mock.patch("zipfile.ZIP64_LIMIT", 0),
            zipfile.ZipFile(folder / WEIGHTS, "w") as new,
        ):
            for name, data in entries.items():
                new.writestr(zipfile.ZipInfo(name), data)


def loaded(folder: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        shutil.copy(CASES / "config.json", copy)
        model = transformers.AutoModelForCausalLM.from_pretrained(copy, dtype="float32")
        return {name: it.detach().clone() for name, it in model.named_parameters()}


def main() -> None:
    torch.manual_seed(0)
    model = new_model(CONFIG)
    expected = {name: it.detach() for name, it in model.named_parameters()}
    CASES.mkdir(exist_ok=True)
    (CASES / "config.json").write_text(json.dumps(CONFIG) + "\n")
    save_file(expected, CASES / "expected.safetensors")
    for form in FORMS:
        (CASES / form).mkdir(exist_ok=True)
        save(model, form, CASES / form)
        torch.testing.assert_close(loaded(CASES / form), expected, rtol=0, atol=0)
    torch.save({"arguments": argparse.Namespace(lr=1)}, CASES / "object.bin")
    torch.save({"weight": torch.ones(1)}, CASES / "protocol4.bin", pickle_protocol=4)
    with (CASES / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["ab ba abba"]),
            model_writer=file,
            model_type="bpe",
            vocab_size=CONFIG["vocab_size"],
            normalization_rule_name="identity",
            minloglevel=2,
        )


if __name__ == "__main__":
    main()
