"""Rewrites folder-cases.json: what transformers makes of many tokenizer and generation settings.

It needs PyTorch, transformers, sentencepiece and protobuf.
"""

import base64
import contextlib
import io
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing
from tokenizers.trainers import BpeTrainer

Json = dict[str, Any]

RESOURCES = Path(__file__).resolve().parent.parent / "resources"
LLAMA = RESOURCES / "model-cases" / "tiny-llama"
LESSON = "The tide came in at 1200, and it's out at 1830.\n  The tide is out.  "
TEXTS = [
    "The tide",
    "  it's 1200,\n\n out ",
    "in</s>out <s> at<|endoftext|> the",
    "a <tool> b<pad> c <extra>d",
    "cafe\u0301 \u65e5\u672c \U0001f642\x00 . n't",
]
PROMPT = [5, 6, 7, 5, 6]


def characters() -> Json:
    """As the tokenizer.json of Llama 2, with a normalizer that adds the first space."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    space = "\u2581"
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend(space), normalizers.Replace(" ", space)]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace(space, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    special = ["<unk>", "<s>", "</s>"]
    trainer = BpeTrainer(vocab_size=40, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator([LESSON], trainer)
    saved = json.loads(tokenizer.to_str())
    vocabulary = saved["model"]["vocab"]
    for byte in sorted(set("".join(TEXTS).encode())):
        vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
    return saved


def byte_level() -> Json:
    """Its merges cross words and digits, so every way to split a text gives other ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = BpeTrainer(vocab_size=290, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([LESSON, TEXTS[1]], trainer)
    tokenizer.add_special_tokens(["<|endoftext|>", "<s>"])
    tokenizer.add_tokens(["<tool>"])
    return json.loads(tokenizer.to_str())


def pieces(**options: Any) -> str:
    """Returns a tokenizer.model in Base64. By default it is trained as Llama's was."""
    usual = {
        "model_type": "bpe",
        "vocab_size": 330,
        "hard_vocab_limit": False,
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "control_symbols": ["<extra>", "<spare>"],
        "user_defined_symbols": ["<tool>"],
        "minloglevel": 2,
    }
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*LESSON.splitlines(), "\U0001f642\U0001f642 <a>"]),
        model_writer=model,
        **usual | options,
    )
    return base64.b64encode(model.getvalue()).decode()


def normalizing_pieces() -> str:
    """It reads T as t, has no byte fallback and no start token, and ends with <pad>."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("rules.tsv").write_text("54\t74\n")
        return pieces(
            normalization_rule_tsv="rules.tsv",
            byte_fallback=False,
            vocab_size=50,
            bos_id=-1,
            eos_piece="<pad>",
        )


def token(content: str, **flags: bool) -> Json:
    usual = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"content": content, "special": True} | usual | flags


def case(family: str, base: str, name: str | None, **settings: Any) -> Json:
    """Settings whose names end in _json stand for other files."""
    files = {
        key.replace("_json", ".json"): settings.pop(key)
        for key in list(settings)
        if key.endswith("_json")
    }
    files["config.json"] = {"model_type": family} | files.get("config.json", {})
    if name or settings:
        files["tokenizer_config.json"] = {"tokenizer_class": name} | settings
    return {"base": base, "files": files}


def tokenizer_cases() -> list[Json]:
    llama, plain, qwen = "LlamaTokenizer", "PreTrainedTokenizerFast", "Qwen2Tokenizer"
    listed = {
        "1": token("<s>", normalized=True),
        "2": token("</s>", lstrip=True, rstrip=True),
        "900": token("<pad>"),
        "800": token("<tool>", special=False, normalized=True),
    }
    older = {
        "special_tokens_map_json": {
            "pad_token": token("<pad>", rstrip=True),
            "additional_special_tokens": ["<extra>"],
        },
        "added_tokens_json": {"<tool>": 700},
    }
    return [
        *(case(it, "characters", None) for it in ("llama", "mistral")),
        *(case(it, "characters", llama) for it in ("llama", "mistral", "qwen3")),
        *(case(it, "bytes", plain) for it in ("llama", "mistral", "qwen2", "qwen3")),
        *(case(it, "bytes", None) for it in ("llama", "qwen2", "qwen3")),
        case("llama", "characters", plain, add_bos_token=False, add_eos_token=True),
        case("llama", "characters", llama + "Fast", legacy=True),
        case("llama", "characters", llama, add_prefix_space=False),
        case("llama", "characters", llama, add_bos_token=False, legacy=None),
        case("llama", "characters", "CodeLlamaTokenizer", legacy=True),
        case("llama", "characters", None, config_json={"tokenizer_class": llama}),
        case("llama", "characters", llama, added_tokens_decoder=listed),
        case("llama", "characters", plain, added_tokens_decoder=listed),
        case("llama", "characters", llama, **older),
        case("mistral", "characters", llama, **older),
        case("llama", "characters", plain, pad_token="<pad>", tool_token="<tool>"),
        case("llama", "characters", plain, extra_special_tokens={"a_token": "<extra>"}),
        case("llama", "characters", "CodeLlamaTokenizer", bos_token="</s>"),
        case("llama", "bytes", plain, eos_token="<tool>"),
        case("llama", "bytes", "GPT2Tokenizer"),
        case("llama", "bytes", "GPT2TokenizerFast", add_prefix_space=True),
        case("llama", "bytes", qwen, add_prefix_space=True, pad_token="<pad>"),
        case("qwen2", "bytes", llama + "Fast", extra_special_tokens=["<tool>"]),
        case("qwen3", "bytes", qwen, added_tokens_decoder=listed, pad_token="<pad>"),
        case("qwen3", "bytes", qwen, **older),
        case("qwen2", "vocabulary and merges", qwen, **older),
        case("llama", "vocabulary and merges", "GPT2Tokenizer"),
        *(
            case(family, base, name, **settings)
            for family, base, name, settings in pieces_cases(listed, older)
        ),
    ]


def pieces_cases(listed: Json, older: Json) -> list[tuple[str, str, str | None, Json]]:
    llama, code = "LlamaTokenizer", "CodeLlamaTokenizer"
    as_llama_2 = {
        "add_bos_token": True,
        "add_eos_token": False,
        "bos_token": token("<s>", normalized=True) | {"__type": "AddedToken"},
        "pad_token": None,
    }
    renamed = {"3": token("<pad>"), "5": token("<tool>", rstrip=True)}
    for_both: list[Json] = [
        {},
        as_llama_2,
        older,
        {"add_bos_token": True, "legacy": True, "additional_special_tokens": []},
        {"add_prefix_space": False, "additional_special_tokens": None},
        {"added_tokens_decoder": listed, "extra_special_tokens": {}},
        {"added_tokens_decoder": renamed, "pad_token": "<tool>"},
        {"add_bos_token": True, "bos_token": None, "pad_token": "<tool>"},
        {"add_bos_token": True, "bos_token": "<new>", "added_tokens_decoder": listed},
    ]
    return [
        *((it, "pieces", llama, s) for it in ("llama", "mistral") for s in for_both),
        ("llama", "pieces", None, {}),
        ("llama", "pieces", code, {}),
        ("llama", "pieces", code, {"add_bos_token": False}),
        ("llama", "normalizing pieces", llama, {}),
        ("llama", "normalizing pieces", llama, {"add_bos_token": True}),
        ("mistral", "normalizing pieces", None, {}),
    ]


def bases() -> dict[str, Json]:
    whole = byte_level()
    merges = ["#version: 0.2", *(" ".join(pair) for pair in whole["model"]["merges"])]
    return {
        "characters": {"tokenizer.json": characters()},
        "bytes": {"tokenizer.json": whole},
        "pieces": {"tokenizer.model": pieces()},
        "normalizing pieces": {"tokenizer.model": normalizing_pieces()},
        "unigram": {
            "tokenizer.model": pieces(model_type="unigram", byte_fallback=False)
        },
        "vocabulary and merges": {
            "vocab.json": whole["model"]["vocab"],
            "merges.txt": "\n".join(merges) + "\n",
        },
    }


def write(folder: str, files: Json) -> None:
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        is_binary = name == "tokenizer.model"
        data = base64.b64decode(text) if is_binary else text.encode()
        Path(folder, name).write_bytes(data)


def tokenize(files: Json) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        write(folder, files)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = [tokenizer(text).input_ids for text in TEXTS]
    normalizer = tokenizer.backend_tokenizer.normalizer
    if normalizer and any(
        it.normalized and normalizer.normalize_str(it.content) != it.content
        for it in tokenizer.added_tokens_decoder.values()
    ):
        # Releases of the tokenizers library differ in how they spell such a token.
        return {"ids": ids}
    return {"ids": ids, "decoded": tokenizer.decode(ids, skip_special_tokens=True)}


def load(files: Json) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(LLAMA / "model.safetensors", folder)
        config = json.loads((LLAMA / "config.json").read_text())
        write(folder, files | {"config.json": config | files.get("config.json", {})})
        return transformers.AutoModelForCausalLM.from_pretrained(folder)


def greedy(files: Json) -> list[int]:
    ids = load(files).generate(
        torch.tensor([PROMPT]), max_new_tokens=24, do_sample=False
    )
    return ids[0, len(PROMPT) :].tolist()


def greedy_cases() -> list[Json]:
    """Each setting aims at tokens that the model would choose without it."""
    usual = greedy({})
    settings: list[Json] = [
        {"do_sample": True, "top_k": 5, "typical_p": 0.5, "num_beams": 1},
        {"repetition_penalty": 1.5},
        {"repetition_penalty": 0.6},
        {"repetition_penalty": 0.6, "no_repeat_ngram_size": 2},
        {"repetition_penalty": 0.6, "no_repeat_ngram_size": 3},
        {"repetition_penalty": 0.6, "no_repeat_ngram_size": 1},
        {"suppress_tokens": [usual[2], 999]},
        {"begin_suppress_tokens": [usual[0]]},
        {"begin_suppress_tokens": [usual[1]]},
        {"bad_words_ids": [usual[3:5], [usual[0], usual[2]]]},
        {"bad_words_ids": [[usual[3]]], "eos_token_id": usual[3]},
        {"eos_token_id": [0, usual[3]], "min_new_tokens": 3, "min_length": 20},
        {"eos_token_id": [0, usual[3]], "min_new_tokens": 4},
        {"eos_token_id": usual[3], "min_length": len(PROMPT) + 3},
        {"eos_token_id": usual[3], "min_length": len(PROMPT) + 4},
    ]
    older = {"config.json": {"repetition_penalty": 0.6}}
    folders = [
        *({"generation_config.json": it} for it in settings),
        older,
        older | {"generation_config.json": {"eos_token_id": 2}},
    ]
    return [{"files": files, "ids": greedy(files)} for files in folders]


def sampling_case(settings: Json) -> Json:
    """Gives the tokens that can be drawn first."""
    files = {"generation_config.json": settings}
    scores = load(files).generate(
        torch.tensor([PROMPT]),
        max_new_tokens=1,
        do_sample=True,
        temperature=2.0,
        output_scores=True,
        return_dict_in_generate=True,
    )["scores"][0][0]
    return {"files": files, "ids": scores.isfinite().nonzero().flatten().tolist()}


def save(found: dict[str, Json], cases: list[Json]) -> None:
    cutoffs: list[Json] = [
        {},
        {"top_k": 7},
        {"top_k": 20, "top_p": 0.5},
        {"top_k": 0, "top_p": 0.3},
        {"top_p": 0.9, "min_p": 0.7},
    ]
    parts: dict[str, list[Any]] = {
        "texts": TEXTS,
        "prompt": PROMPT,
        "bases": [{"name": name, "files": files} for name, files in found.items()],
        "tokenizers": [it | tokenize(found[it["base"]] | it["files"]) for it in cases],
        "greedy": greedy_cases(),
        "sampling": [sampling_case(it) for it in cutoffs],
    }
    lists = (
        f'"{name}": [\n' + ",\n".join(map(json.dumps, items)) + "\n]"
        for name, items in parts.items()
    )
    (RESOURCES / "folder-cases.json").write_text("{" + ",\n".join(lists) + "}\n")


if __name__ == "__main__":
    save(bases(), tokenizer_cases())
