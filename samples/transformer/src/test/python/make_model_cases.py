"""Rewrites four of the model cases, with float64 results from transformers.

It needs PyTorch, transformers and safetensors. The README beside the cases gives the format.
"""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

CASES = Path(__file__).resolve().parent.parent / "resources" / "model-cases"
BOUNDARIES = [0, 19, 20, 58, 77]
UNLABELLED = slice(19, 41)
SIZES = {
    "vocab_size": 67,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}
MODELS: dict[str, dict[str, Any]] = {
    "tiny-qwen3": {
        "model_type": "qwen3",
        "head_dim": 8,
        "tie_word_embeddings": True,
        "use_sliding_window": True,
        "sliding_window": 9,
        "max_window_layers": 1,
    },
    "tiny-mistral": {"model_type": "mistral", "head_dim": 4, "sliding_window": 12},
    "tiny-yarn": {
        "model_type": "qwen2",
        "hidden_size": 48,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 100.0,
            "factor": 4.0,
            "original_max_position_embeddings": 32,
            "beta_fast": 3.0,
            "beta_slow": 0.5,
        },
    },
    "tiny-biased": {
        "model_type": "llama",
        "num_key_value_heads": 6,
        "attention_bias": True,
        "mlp_bias": True,
        "pad_token_id": 5,
        "rope_parameters": {"rope_type": "linear", "rope_theta": 500.0, "factor": 2.5},
    },
}


def new_model(settings: dict[str, Any]) -> Any:
    """Norms and biases are random too, or a mistake with them would not show."""
    config = transformers.AutoConfig.for_model(**{**SIZES, **settings})
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        mean = 1.0 if name.endswith("norm.weight") else 0.0
        deviation = weight.shape[1] ** -0.5 if weight.dim() == 2 else 0.2
        torch.nn.init.normal_(weight, mean, deviation)
    return model


def backward(
    model: Any, ids: Any, labels: Any, boundaries: list[int]
) -> tuple[Any, float, float]:
    """Runs each document alone. Returns the logits, the mean loss and the gradient's norm."""
    spans = [slice(start, end) for start, end in pairwise(boundaries)]
    parts = [model(ids[None, span]).logits[0] for span in spans]
    loss = torch.nn.functional.cross_entropy(
        torch.cat([part[:-1] for part in parts]),
        torch.cat([labels[span][1:] for span in spans]),
    )
    model.zero_grad()
    loss.backward()
    norm = torch.cat([weight.grad.flatten() for weight in model.parameters()]).norm()
    return torch.cat(parts)[None].detach(), loss.item(), norm.item()


def gradients(model: Any, prefix: str) -> dict[str, Any]:
    return {
        prefix + name: weight.grad.float() for name, weight in model.named_parameters()
    }


def train(model: Any, ids: Any) -> dict[str, list[float]]:
    groups = [
        {
            "params": [w for w in model.parameters() if w.dim() == axes],
            "weight_decay": decay,
        }
        for axes, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=3e-3, betas=(0.9, 0.95), eps=1e-8)
    steps = []
    for _ in range(8):
        steps.append(backward(model, ids, ids, [0, len(ids)])[1:])
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return {
        "losses": [loss for loss, _ in steps],
        "grad_norms": [norm for _, norm in steps],
    }


def write_case(folder: Path, settings: dict[str, Any]) -> None:
    torch.manual_seed(0)
    model = new_model(settings)
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float64
    )
    ids = torch.randint(SIZES["vocab_size"], (BOUNDARIES[-1],))
    ids[[3, 50]] = 5  # one model's padding token
    labels = ids.clone()
    labels[UNLABELLED] = -100

    logits, loss, norm = backward(model, ids, ids, [0, len(ids)])
    tensors = {"logits": logits.float(), **gradients(model, "grad.")}
    reference: dict[str, Any] = {
        "made_with": {
            "torch": torch.__version__,
            "transformers": transformers.__version__,
        },
        "input_ids": ids.tolist(),
        "loss": loss,
        "grad_norm": norm,
    }
    _, loss, norm = backward(model, ids, labels, BOUNDARIES)
    tensors |= gradients(model, "packed.grad.")
    reference["packed"] = {
        "cu_seqlens": BOUNDARIES,
        "labels": labels.tolist(),
        "loss": loss,
        "grad_norm": norm,
    }
    reference["training"] = train(model, ids)
    tensors |= {
        "final." + name: w.detach().float() for name, w in model.named_parameters()
    }
    save_file(tensors, folder / "reference.safetensors")
    (folder / "reference.json").write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    for case, overrides in MODELS.items():
        write_case(CASES / case, overrides)
