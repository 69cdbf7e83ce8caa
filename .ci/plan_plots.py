#!/usr/bin/env python3
"""Draws the plots of docs/communication.md from `ulysses plan`, and prints their figures.

Run it with a Python that has matplotlib. It measures nothing, so it gives the same files anywhere.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from common import ROOT, ulysses_json
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

K = 1024
LENGTHS = [16 * K << doublings for doublings in range(0, 9, 2)]
GPUS = [8, 16, 64, 256, 1024, 4096]
# GB/s for each GPU, when a node's eight GPUs share two 200 Gb/s ports or one 100 Gb/s port.
SLOW_NETWORK, SLOWEST_NETWORK = 6.0, 1.5

Candidate = dict[str, Any]


def plan(options: str, network: float | None = None) -> list[Candidate]:
    """Returns the candidates, quickest first. `network` replaces the H100's bandwidth, in GB/s."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as hardware:
        hardware.write(f"base = h100\nnetwork.bandwidth = {network}\n")
        hardware.flush()
        arguments = options.split()
        if network is not None:
            arguments += ["--hardware", hardware.name]
        report = ulysses_json("plan", "--recompute", *arguments)
    return sorted(report["candidates"], key=lambda c: c["stepSeconds"])


def first(candidates: list[Candidate], strategy: str) -> Candidate:
    return next(each for each in candidates if each["strategy"] == strategy)


def share(candidate: Candidate, field: str) -> float:
    return float(candidate[field] / candidate["stepSeconds"])


def layer(candidate: Candidate, field: str = "seconds") -> float:
    return float(candidate["layerForward"][field] + candidate["layerBackward"][field])


def short(count: int) -> str:
    return f"{count // K // K}M" if count >= K * K else f"{count // K}K"


def line(axes: Axes, xs: Sequence[int], ys: Sequence[float], label: str) -> None:
    print(f"{axes.get_title()}; {label}:", *(f"{x}={y:.3g}" for x, y in zip(xs, ys)))
    axes.plot(xs, ys, marker="o", markersize=4, label=label)


def finish(axes: Axes, xs: Sequence[int], name: str) -> None:
    axes.set_xscale("log")
    axes.set_xticks(xs, [short(x) if name == "Tokens" else f"{x:,}" for x in xs])
    axes.minorticks_off()
    axes.set_xlabel(name)
    axes.grid(alpha=0.3)


def percent(axes: Axes, name: str) -> None:
    axes.set(ylabel=name, ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def by_length(figure: Figure) -> None:
    figure.suptitle("Predicted: Llama 3 70B on 64 H100s, by the quickest strategy")
    networks = {"400 Gb/s a GPU": None, "50 Gb/s a GPU": SLOW_NETWORK}
    for axes, (name, network) in zip(figure.subplots(1, 2), networks.items()):
        axes.set_title(name)
        best = [
            plan(f"--model llama-3-70b --gpus 64 --seq {n}", network)[0]
            for n in LENGTHS
        ]
        line(axes, LENGTHS, [share(c, "zeroSeconds") for c in best], "ZeRO")
        exchanges = [share(c, "attentionExchangeSeconds") for c in best]
        line(axes, LENGTHS, exchanges, "Attention's exchanges")
        theirs = [
            plan(f"--model llama-3-70b --gpus 64 --seq {n} --as-published", network)
            for n in LENGTHS
        ]
        shares = [first(each, "usp")["communicationShare"] for each in theirs]
        line(axes, LENGTHS, shares, "Both, for USP in the papers' stacks")
        percent(axes, "Share of the step spent waiting")
        finish(axes, LENGTHS, "Tokens")


def by_gpus(figure: Figure) -> None:
    figure.suptitle("Predicted: Llama 3 70B on H100s, one row a step")
    left, right = figure.subplots(1, 2)
    left.set_title("Attention alone, by Ulysses or USP")
    right.set_title("The whole step")
    for length, network in [(K * K, None), (128 * K, None), (128 * K, SLOW_NETWORK)]:
        name = f"{short(length)} tokens, {'50' if network else '400'} Gb/s"
        plans = [
            plan(f"--model llama-3-70b --gpus {gpus} --seq {length}", network)
            for gpus in GPUS
        ]
        widest = [
            first(each, "ulysses")
            if gpus <= 64
            else next(c for c in each if c["ringSize"] == gpus // 64)
            for gpus, each in zip(GPUS, plans)
        ]
        waits = [layer(c, "communicationSeconds") / layer(c) for c in widest]
        line(left, GPUS, waits, name)
        line(right, GPUS, [each[0]["communicationShare"] for each in plans], name)
    theirs = [
        plan(f"--model llama-3-70b --gpus {gpus} --seq 1M --as-published")
        for gpus in GPUS
    ]
    shares = [first(each, "usp")["communicationShare"] for each in theirs]
    line(right, GPUS, shares, "1M, 400 Gb/s, papers' stacks")
    for axes in (left, right):
        percent(axes, "Share spent waiting")
        finish(axes, GPUS, "GPUs")


def by_links(figure: Figure) -> None:
    figure.suptitle("Predicted: a layer's attention. Above 1, Ulysses beats the ring")
    links = {
        "8 H100, NVLink": ("--gpus 8", None),
        "8 MI300X, mesh": ("--gpus 8 --hardware mi300x", None),
        "32 H100, 400 Gb/s": ("--gpus 32", None),
        "32 H100, 12.5 Gb/s": ("--gpus 32", SLOWEST_NETWORK),
        "128 H100, 400 Gb/s": ("--gpus 128", None),
    }
    models = {
        "32 KV heads (Llama 2 7B)": "llama-2-7b",
        "8 KV heads (Llama 3 8B)": "llama-3-8b",
    }
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, model) in zip(panels, models.items()):
        axes.set_title(title)
        for name, (options, network) in links.items():
            plans = [
                plan(f"--model {model} --seq {n} {options}", network) for n in LENGTHS
            ]
            ratios = [
                layer(first(each, "ring")) / layer(first(each, "ulysses"))
                for each in plans
            ]
            line(axes, LENGTHS, ratios, name)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_yscale("log")
        axes.set_yticks([0.25, 1, 2, 5, 10, 20], ["1/4", "1", "2", "5", "10", "20"])
        finish(axes, LENGTHS, "Tokens")
    panels[0].set_ylabel("Ring's time over Ulysses'")


def by_hardware(figure: Figure) -> None:
    figure.suptitle("Predicted: Llama 3 70B on 64 GPUs, by the quickest strategy")
    names = ["a100", "h100", "h200", "mi300x", "b200"]
    parts = {
        "Attention": "attentionSeconds",
        "Other compute": "denseSeconds",
        "Attention's exchanges": "attentionExchangeSeconds",
        "ZeRO": "zeroSeconds",
    }
    for axes, length in zip(figure.subplots(1, 2), (128 * K, K * K)):
        best = [
            plan(f"--model llama-3-70b --gpus 64 --seq {length} --hardware {name}")[0]
            for name in names
        ]
        ends = [0.0] * len(names)
        for label, field in parts.items():
            widths = [each[field] for each in best]
            axes.barh(names, widths, left=ends, label=label)
            ends = [end + width for end, width in zip(ends, widths)]
        for name, each in zip(names, best):
            waiting = each["communicationShare"]
            print(short(length), name, f"{each['stepSeconds']:.3g} s, {waiting:.1%}")
        axes.set(title=f"{short(length)} tokens", xlabel="Seconds a step")
        axes.invert_yaxis()


PLOTS: dict[str, Callable[[Figure], None]] = {
    "length": by_length,
    "gpus": by_gpus,
    "links": by_links,
    "hardware": by_hardware,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=ROOT / "docs")
    parser.add_argument("--format", choices=["svg", "png"], default="svg")
    arguments = parser.parse_args()
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "plan"})
    unstamped = {"Date": None, "Creator": None} if arguments.format == "svg" else None
    for name, draw in PLOTS.items():
        figure = Figure(figsize=(9.5, 3.7), layout="constrained")
        draw(figure)
        entries = figure.axes[-1].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=5, fontsize="small")
        file = arguments.into / f"predicted-{name}.{arguments.format}"
        figure.savefig(file, metadata=unstamped)


if __name__ == "__main__":
    main()
