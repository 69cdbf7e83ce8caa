#!/usr/bin/env python3
"""Publishes the GPU check's results: jmh/record.py REPORT.json...

The reports must be of one commit and one kind of card, and between them have every point of the
grid. It writes the card's record to jmh/results. From all records it then rewrites
docs/gpu-results.md, the README's GPU figures, and the planner's kernel rates.
"""

import argparse
import json
import re
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
OURS = "shipped"
NOT_RUN = "NOT RUN"
START, END = "<!-- jmh/record.py writes from here -->", "<!-- to here -->"
HARDWARE = "attention/src/main/resources/io/github/ulysses4j/attention/hardware"
BACK_ENDS = ["cudnn", "flash", "efficient", "flex"]
BESIDE_FLEX = ("masked ", "latent ")
COPY = "copy d128 full 128K 16:16"
TRAINING = "train d128 causal 128K 32:8"
HEADLINES = [
    "forward d128 causal 16K 16:16",
    "backward d128 causal 16K 16:16",
    "forward d128 causal 128K 4:1",
    "backward d128 causal 128K 4:1",
    "decode d128 full 128K 32:8",
    "decode d128 full 128K 4:1",
    "train d128 causal 16K 32:8",
    TRAINING,
]
# TFLOP/s of dense bf16 products, from NVIDIA's data sheets.
PEAKS = {"h100": 989, "h200": 989, "a100-sxm4-40gb": 312, "a100-sxm4-80gb": 312}


def card_of(report: Json) -> str:
    gpus = report["machine"]["doctor"].get("gpus")
    return gpus[0]["name"] if gpus else "no GPU"


def file_name(gpu: str) -> str:
    """In the planner, h100 and h200 mean the SXM cards, so other cards keep their full names."""
    known = {"NVIDIA H100 80GB HBM3": "h100", "NVIDIA H200": "h200"}
    return known.get(gpu, re.sub(r"\W+", "-", gpu.removeprefix("NVIDIA ")).lower())


def point_of(result: Json) -> Json:
    by_name = {each["contestant"]: each for each in result["measurements"]}
    ours = by_name[OURS]
    peers = [each for each in by_name.values() if not each["ours"]]
    return {
        "case": result["name"],
        "seconds": ours["seconds"],
        "peers": {p["contestant"]: p["seconds"] for p in peers if p["seconds"]},
        "peerKernels": {p["contestant"]: p["detail"] for p in peers if p["seconds"]},
        "kernel": ours["detail"] if ours["seconds"] else None,
        "spread": ours["spread"],
        "hostSeconds": ours["hostSeconds"],
        "flops": result["flops"],
        "bytes": result["bytes"],
        "absent": {
            each["contestant"]: each["detail"]
            for each in [ours, *peers]
            if not each["seconds"]
        },
    }


def was_tried(result: Json) -> bool:
    return any(
        each["contestant"] == OURS and not each["detail"].startswith("No time was left")
        for each in result["measurements"]
    )


def record_of(reports: list[Json]) -> Json:
    """Merges the reports. Of a repeated step or point the latest run counts, even if it failed."""
    if any(report["machine"]["emulator"] for report in reports):
        sys.exit("A report is from the emulator, whose times mean nothing.")
    origins = sorted({(report["revision"], card_of(report)) for report in reports})
    if len(origins) > 1:
        sys.exit(f"The reports must share a commit and a card, but are of {origins}.")
    [(commit, gpu)] = origins
    if not re.fullmatch(r"[0-9a-f]+", commit):
        sys.exit(f"The bundle is of '{commit}'. Commit first, and pack it again.")
    reports = sorted(reports, key=lambda report: report["started"])
    results = {
        r["name"]: r for each in reports for r in each["timings"] if was_tried(r)
    }
    grid = reports[0]["grid"]
    if missing := [name for name in grid if name not in results]:
        sys.exit(
            f"{len(missing)} points were not timed. Run this, and give its report too:\n"
            f"gpu-check -o rest --only timings --points '^({'|'.join(missing)})$'"
        )
    steps = {s["name"]: s for each in reports for s in each["suites"]}
    steps = {name: s for name, s in steps.items() if not name.startswith("profile.")}
    if not steps:
        sys.exit("No report has any test. Give that of the suites too.")
    doctor = reports[-1]["machine"]["doctor"]
    notes = {note for each in reports for note in each["notes"]}
    return {
        "gpu": gpu,
        "date": reports[-1]["started"][:10],
        "commit": commit,
        "passed": sum(step["passed"] for step in steps.values()),
        "failed": sum(len(step["failures"]) for step in steps.values()),
        "skipped": sum(sum(step["skipped"].values()) for step in steps.values()),
        "libraries": {each["name"]: each["version"] for each in doctor["libraries"]},
        "processor": doctor["processor"],
        "peerBuilds": sorted(note for note in notes if note.startswith("The peer ")),
        "steps": dict.fromkeys(reports[0]["allSteps"], NOT_RUN)
        | {name: step["status"] for name, step in steps.items()},
        "millionTokens": [
            step["figures"]
            for name, step in steps.items()
            if re.fullmatch(r"heavy\.million-on-\d+", name) and step["figures"]
        ],
        "points": [point_of(results[name]) for name in grid],
    }


def ratio(point: Json, peer: str | None = None) -> float | None:
    """Returns how many times as fast we are as a peer, by default the fastest."""
    seconds = point["peers"].get(peer or fastest_peer(point))
    return seconds / point["seconds"] if seconds and point["seconds"] else None


def speed(point: Json, seconds: float | None) -> str:
    if not seconds:
        return "-"
    if point["flops"]:
        return f"{point['flops'] / seconds / 1e12:.0f} TFLOP/s"
    if point["bytes"]:
        return f"{point['bytes'] / seconds / 1e9:.0f} GB/s"
    return f"{seconds * 1e3:.0f} ms"


def fastest_peer(point: Json) -> str:
    return min(point["peers"], key=point["peers"].get, default="-")


def table(points: list[Json], peer: str | None = None) -> list[str]:
    """Compares each point with one peer, or by default with its fastest."""
    lines = [
        f"| Point | ulysses4j | {'Peer' if peer else 'Fastest peer'} | Its speed | Times as fast |",
        "|---|--:|---|--:|--:|",
    ]
    for point in points:
        other = peer or fastest_peer(point)
        times = ratio(point, other)
        cells = [
            point["case"],
            speed(point, point["seconds"]) if point["seconds"] else "failed",
            other,
            speed(point, point["peers"].get(other)),
            "-" if times is None else f"{times:.2f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def attention_summary(points: dict[str, Json]) -> list[str]:
    others = ("copy", "train", *BESIDE_FLEX)
    calls = [p for p in points.values() if not p["case"].startswith(others)]
    ratios = sorted((r, p["case"]) for p in calls if (r := ratio(p)))
    if not ratios:
        return []
    counts = [f"{name} {sum(name in p['peers'] for p in calls)}" for name in BACK_ENDS]
    text = (
        f"- **Attention** is {statistics.median(r for r, _ in ratios):.2f} times as fast as"
        f" PyTorch's fastest back end at the median of {len(ratios)} points, and"
        f" {ratios[0][0]:.2f} times at the worst ({ratios[0][1]})."
        f" It is slower at {sum(r < 1 for r, _ in ratios)} points, and under 0.9 at"
        f" {sum(r < 0.9 for r, _ in ratios)}. The back ends ran these numbers of the"
        f" {len(calls)} points: {', '.join(counts)}."
    )
    return [text]


def beside_flex(points: Iterable[Json]) -> list[Json]:
    return [point for point in points if point["case"].startswith(BESIDE_FLEX)]


def flex_summary(points: dict[str, Json]) -> list[str]:
    calls = beside_flex(points.values())
    sentences = []
    for name, peer in (("FlexAttention", "flex"), ("the fastest peer", None)):
        if ratios := sorted((r, p["case"]) for p in calls if (r := ratio(p, peer))):
            sentences.append(
                f"They run {statistics.median(r for r, _ in ratios):.2f} times as fast as {name} at"
                f" the median of {len(ratios)} points, and {ratios[0][0]:.2f} times at the worst"
                f" ({ratios[0][1]})."
            )
    if not sentences:
        return []
    title = f"- **Masks, a bias and latent attention** have {len(calls)} more points."
    return [" ".join([title, *sentences])]


def headline_summary(points: dict[str, Json]) -> list[str]:
    passes = []
    for name in ("forward", "backward"):
        point = points[f"{name} d128 causal 16K 16:16"]
        if point["seconds"]:
            text = f"{speed(point, point['seconds'])} {name}"
            if flash := point["peers"].get("flash"):
                text += f" ({flash / point['seconds']:.2f} times the flash back end)"
            passes.append(text)
    if not passes:
        return []
    return [
        f"- **At 16K causal tokens,** dim 128 and bf16, it runs at {' and '.join(passes)}."
    ]


def decoding_summary(points: dict[str, Json]) -> list[str]:
    def bandwidth(point: Json) -> float:
        return point["bytes"] / point["seconds"]

    copy = points[COPY]
    if not copy["seconds"]:
        return []
    shares: dict[str, list[str]] = {}
    for case, point in points.items():
        if found := re.fullmatch(r"(?:(\d+)-query )?decode d128 full 128K (\S+)", case):
            share = (
                f"{bandwidth(point) / bandwidth(copy):.0%}"
                if point["seconds"]
                else "failed"
            )
            shares.setdefault(found[1] or "1", []).append(f"{share} at {found[2]}")
    by_queries = [
        f"With {count} {'query' if count == '1' else 'queries'}: {', '.join(shares[count])}."
        for count in sorted(shares, key=int)
    ]
    text = (
        "- **Decoding** over 128K tokens reads at these shares of a copy's"
        f" {speed(copy, copy['seconds'])}, by query and KV heads. {' '.join(by_queries)}"
    )
    return [text]


def training_summary(point: Json, gpu: str) -> list[str]:
    if not point["seconds"]:
        return []
    text = (
        "- **A training step** of four Llama-3-8B layers at 128K tokens sustains"
        f" {speed(point, point['seconds'])}"
    )
    if peak := PEAKS.get(file_name(gpu)):
        share = point["flops"] / point["seconds"] / 1e12 / peak
        text += f", or {share:.1%} of the card's peak of {peak}"
    if times := ratio(point):
        text += f". It is {times:.2f} times as fast as {point['peerKernels']['transformers']}"
    return [f"{text}."]


def summary(record: Json) -> list[str]:
    where = f"**{record['gpu']}**, at commit {record['commit']} on {record['date']}"
    lines = [f"{where}: {record['passed']} tests passed and {record['failed']} failed."]
    if left_out := list(record["steps"].values()).count(NOT_RUN):
        lines.append(f"Of the check's steps, {left_out} did not run.")
    for run in record["millionTokens"]:
        lines.append(
            f"With `--ranks {run['ranks']}`, a million causal tokens (8 heads of 128, bf16) took"
            f" {run['forwardSeconds']:.1f} s forward and {run['backwardSeconds']:.1f} s backward."
        )
    if failed := sum(not point["seconds"] for point in record["points"]):
        lines.append(f"It failed at {failed} points, which the ratios leave out.")
    points = {point["case"]: point for point in record["points"]}
    return [
        *lines,
        "",
        *attention_summary(points),
        *flex_summary(points),
        *headline_summary(points),
        *decoding_summary(points),
        *training_summary(points[TRAINING], record["gpu"]),
    ]


def readme_part(records: list[Json]) -> str:
    lines: list[str] = []
    for record in records:
        by_case = {point["case"]: point for point in record["points"]}
        worst = sorted(filter(ratio, record["points"]), key=lambda p: ratio(p) or 0)[:2]
        cases = dict.fromkeys([*HEADLINES, *(point["case"] for point in worst)])
        lines += [*summary(record), "", *table([by_case[c] for c in cases]), ""]
    lines.append(
        "A point's name gives any feature, the pass, head dim, mask, rows and tokens, and query and KV heads."
        " [GPU results](docs/gpu-results.md) has every point, and each step that has run."
    )
    return "\n".join(lines)


def results_page(records: list[Json]) -> str:
    lines = [
        "# GPU results",
        "",
        "`jmh/record.py` writes this page from the records in `jmh/results`, which also have each",
        "peer's time. [The GPU check](gpu-check.md#timings) gives the points and the method.",
    ]
    for record in records:
        libraries = ", ".join(" ".join(each) for each in record["libraries"].items())
        lines += ["", f"## {record['gpu']}", "", *summary(record), ""]
        lines += [
            f"The machine: {libraries}; {record['processor']}.",
            *record["peerBuilds"],
        ]
        lines += ["", *table(record["points"]), ""]
        lines += [*table(beside_flex(record["points"]), "flex"), ""]
        for status in sorted(set(record["steps"].values())):
            names = [name for name, s in record["steps"].items() if s == status]
            lines.append(f"- **{status}:** {', '.join(names)}.")
    return "\n".join(lines) + "\n"


def planner_rates(record: Json) -> dict[str, int]:
    """Returns the planner's attention rates.

    The planner prices a query-key pair in proportion to the head dim plus softmaxDims. The forward
    times at dims 64 and 128 determine that constant.
    """
    points = {point["case"]: point for point in record["points"]}
    forward, backward, narrow = (
        points[f"{kernel} causal 128K 16:16"]
        for kernel in ("forward d128", "backward d128", "forward d64")
    )
    if not all(point["seconds"] for point in (forward, backward, narrow)):
        return {}
    share = min(max(narrow["seconds"] / forward["seconds"], 0.5), 0.9)
    return {
        "attention.forward": round(forward["flops"] / forward["seconds"] / 1e12),
        "attention.backward": round(backward["flops"] / backward["seconds"] / 1e12),
        "attention.softmaxDims": round((128 * share - 64) / (1 - share)),
    }


def update_planner(file: Path, record: Json) -> None:
    rates = planner_rates(record)
    if not file.is_file() or not rates:
        print(f"The planner keeps its rates: it has no {file.stem}, or a point failed.")
        return
    text = file.read_text()
    for key, value in rates.items():
        text = re.sub(rf"(?m)^{re.escape(key)} = .*$", f"{key} = {value}", text)
    file.write_text(text)
    print(
        f"{file.name} now has {rates}. Bring docs/planning.md up to date with that, run"
        " .ci/plan_plots.py for docs/communication.md, and run the planner's tests."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT.json")
    parser.add_argument(
        "--root", type=Path, default=Path(__file__).resolve().parents[1]
    )
    args = parser.parse_args()
    try:
        record = record_of([json.loads(each.read_bytes()) for each in args.reports])
    except (OSError, ValueError, KeyError, TypeError) as failure:
        sys.exit(
            f"Cannot read the reports ({failure!r}). Give gpu-check's report.json."
        )
    readme = args.root / "README.md"
    if not readme.is_file():
        sys.exit(f"There is no {readme}. Give --root a checkout of ulysses4j.")
    before, start, rest = readme.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not end:
        sys.exit(f"{readme} needs the lines '{START}' and '{END}'.")

    name = file_name(record["gpu"])
    folder = args.root / "jmh/results"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
    records = [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))]
    readme.write_text(f"{before}{start}\n{readme_part(records)}\n{end}{after}")
    (args.root / "docs/gpu-results.md").write_text(results_page(records))
    print(f"Wrote jmh/results/{name}.json, docs/gpu-results.md and the README's part.")
    update_planner(args.root / HARDWARE / f"{name}.txt", record)


if __name__ == "__main__":
    main()
