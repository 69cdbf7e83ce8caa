#!/usr/bin/env python3
"""Checks the pages of `ulysses compare` and `eval` in Chromium, or takes the README's picture."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from chromium import Tab, browser

LAUNCHER = Path(__file__).resolve().parent.parent / "ulysses"
CHARTS = {
    "chart-speed": "tokensPerSecond",
    "chart-memory": "peakBytes",
    "chart-share": "allToAllShare",
}
HOSTILE_NAME = (
    '=1+1,"a" </script><script>window.injected=1</script><!--<script>'
    " <img src=x onerror='window.injected=1'> &amp; {{data}} $1 \\u003c\n{a|b}"
)
# Reads a copy, since Chromium warns of repeated reads of one canvas.
PAINTED_SHARE = """{
  const copy = new OffscreenCanvas(it.width, it.height).getContext('2d');
  copy.drawImage(it, 0, 0);
  const pixels = new Uint32Array(copy.getImageData(0, 0, it.width, it.height).data.buffer);
  return pixels.filter(pixel => pixel >>> 24 === 255).length / pixels.length;
}"""
CONFIG = {
    "model_type": "mistral",
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "sliding_window": 16,
}


def expect(what: str, found: object, wanted: object = True) -> None:
    if found != wanted:
        sys.exit(f"FAIL {what}: found {found!r}, and not {wanted!r}")
    print("ok  ", what, flush=True)


def compare(folder: Path, arguments: str, *more: str) -> list[dict[str, str]]:
    """Runs the command in a folder, and returns the rows of its CSV file."""
    command = [str(LAUNCHER), "compare", "--device", "cpu", *arguments.split(), *more]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"compare {arguments} failed:\n{done.stderr}")
    with (folder / "compare.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def series_of(tab: Tab, chart: str) -> dict[str, Any]:
    instance = f"echarts.getInstanceByDom(document.getElementById('{chart}'))"
    return tab.value(
        f"Object.fromEntries({instance}.getOption().series.map(it => [it.id, it.data]))"
    )


def check_charts(tab: Tab, rows: list[dict[str, str]], ranks: int) -> None:
    rows = [row for row in rows if row["ranks"] == str(ranks)]
    lacking = [row["strategy"] for row in rows if row["status"] == "out of memory"]
    for chart, column in CHARTS.items():
        wanted: dict[str, list[float | None]] = {}
        predicted = "predicted" + column[0].upper() + column[1:]
        for row in rows:
            for kind, field in (("measured", column), ("predicted", predicted)):
                value = float(row[field]) if row[field] else None
                wanted.setdefault(f"{row['strategy']} {kind}", []).append(value)
        series = series_of(tab, chart)
        drawn = {name: series.get(name) for name in wanted}
        expect(f"{chart} on {ranks} ranks has the CSV's figures", drawn, wanted)
        crosses = [cross["name"] for cross in series["out of memory"]]
        expect("  with a cross where memory ran out", crosses, lacking)
        lines = f"#{chart} svg path[stroke='#1f6fe0']"
        dashes = tab.each(
            lines,
            "it.getBBox().width > 50 ? it.hasAttribute('stroke-dasharray') : null",
        )
        expect("  and a solid and a dashed line", {True, False} <= set(dashes))


def check_controls(tab: Tab, rows: list[dict[str, str]]) -> None:
    tab.point_at("#chart-memory")
    tab.value("new Promise(done => setTimeout(done, 200))")
    point = next(
        row
        for row in rows
        if (row["strategy"], row["ranks"], row["length"]) == ("ulysses", "4", "128")
    )
    sizes = [int(point[field]) / 1024 for field in ("peakBytes", "predictedPeakBytes")]
    expect(
        "a tooltip shows both figures",
        tab.each("#chart-memory .tooltip tr:nth-child(3) td"),
        ["ulysses", *(f"{int(size + 0.5)} KiB" for size in sizes)],
    )
    tab.click("#legend [value=ring]")
    tab.click("#show-predicted")
    expect(
        "a strategy and the predictions can be hidden",
        sorted(series_of(tab, "chart-speed")),
        ["colai measured", "off measured", "out of memory", "ulysses measured"],
    )
    tab.click("#legend [value=ring]")
    tab.click("#show-predicted")


def check_table(tab: Tab, rows: list[dict[str, str]]) -> None:
    expect("the table has every point", len(tab.each("#table tbody tr")), len(rows))
    reasons = [row["status"] + row["reason"] for row in rows if row["status"] != "ok"]
    expect("some points have no measurement", len(reasons) > 0)
    expect("  and the table says why", tab.each("#table .reason"), reasons)


def check_timeline(tab: Tab, ranks: int) -> None:
    series = series_of(tab, "chart-timeline")
    for kind in ("forward", "backward", "communication"):
        found = {event["value"][2] for event in series[kind]}
        expect(f"the timeline has each rank's {kind}", found, set(range(ranks)))
    [painted] = tab.each("#chart-timeline canvas", PAINTED_SHARE)
    expect("  and its bars are painted", painted > 0.15)


def check_walkthrough(tab: Tab) -> None:
    def held(rank: int) -> list[str]:
        return tab.each(f"#holdings figure:nth-child({rank + 1}) figcaption div")

    def cells(rank: int) -> list[str]:
        return tab.each(f"#holdings figure:nth-child({rank + 1}) .held")

    expect("Ulysses starts by tokens", held(1)[0], "Q: tokens 4–7; heads 0–7")
    expect("  with no way back", tab.each("#previous", "it.disabled"), [True])
    tab.click("#next")
    expect("  goes on by heads", held(1)[0], "Q: tokens 0–15; heads 2–3")
    expect("  with a cell for each", len(cells(1)), 2 * 16 * 2)
    expect("  that names its home", cells(1)[15], "token 15, head 2, from rank 3")
    tab.click("#next")
    expect("  and ends by tokens", held(1), ["Output: tokens 4–7; heads 0–7"])
    tab.click("#previous")
    expect("  and can go back", "step 2 of 5" in tab.each("#step-caption")[0])

    tab.click("#walkthrough-choices [value=ring]")
    tab.click("#steps li:nth-child(3) button")
    expect(
        "the ring brings a neighbour's keys", held(1)[1], "K, V: tokens 0–1; heads 0–7"
    )
    tab.click("#steps li:last-child button")
    expect("  and stops at the gradients", tab.each("#next", "it.disabled"), [True])


def check_quiet_and_offline(tab: Tab, page: Path) -> None:
    tab.resize(400)
    tab.settle()
    wide = tab.value("document.documentElement.scrollWidth")
    expect("the page fits a narrow window", wide, 400)
    for kind in (
        "Runtime.exceptionThrown",
        "Runtime.consoleAPICalled",
        "Log.entryAdded",
    ):
        expect(f"no {kind}", tab.told(kind)[:1], [])
    asked = [it["request"]["url"] for it in tab.told("Network.requestWillBeSent")]
    expect("no request but for the page", asked, [page.resolve().as_uri()])


def check_policy(tab: Tab, folder: Path) -> None:
    """Tries what an injection would, on files of this check's own."""
    (folder / "other.js").write_text("window.injected = 1")
    refused = tab.value("""new Promise(done => {
      const refused = [];
      document.addEventListener('securitypolicyviolation', event => {
        if (refused.push(event.effectiveDirective) === 4) done(refused.sort());
      });
      setTimeout(() => done(refused), 10000);
      const add = (tag, properties) =>
        document.body.append(Object.assign(document.createElement(tag), properties));
      add('script', {text: 'window.injected = 1'});
      add('script', {src: 'other.js'});
      add('img', {src: 'other.js'});
      fetch('other.js').catch(() => {});
    })""")
    wanted = ["connect-src", "img-src", "script-src-elem", "script-src-elem"]
    expect("the policy refuses other scripts and requests", refused, wanted)
    expect("  so none ran", tab.value("'injected' in window"), False)


def check_attention(tab: Tab, folder: Path, screenshots: Path | None) -> None:
    rows = compare(
        folder,
        "--strategies off,ulysses,ring,colai --ranks 2,4 --lengths 64,128,512"
        " --dim 16 --memory-limit 2M --repeat 1 --warm-up 0",
    )
    page = folder / "compare.html"
    tab.open(page)
    if screenshots:
        tab.screenshot("body", screenshots / "attention.png")
    for ranks in (2, 4):
        tab.click(f"#ranks [value='{ranks}']")
        check_charts(tab, rows, ranks)
        check_timeline(tab, ranks)
    check_controls(tab, rows)
    check_table(tab, rows)
    expect("one is out of memory", len(tab.each("tr.out-of-memory")) > 0)
    check_walkthrough(tab)
    expect("the licence is there", "Apache License" in tab.each("#licences")[0])
    check_quiet_and_offline(tab, page)
    check_policy(tab, folder)


def check_model(tab: Tab, folder: Path, screenshots: Path | None) -> None:
    (folder / HOSTILE_NAME).mkdir(parents=True)
    (folder / HOSTILE_NAME / "config.json").write_text(json.dumps(CONFIG))
    rows = compare(
        folder,
        "--strategies off,ulysses,colai --ranks 2 --lengths 64 --repeat 1 --warm-up 0 --no-predictions --model",
        HOSTILE_NAME,
    )
    expect("a name is no formula in the CSV", rows[0]["model"], "'" + HOSTILE_NAME)
    page = folder / "compare.html"
    tab.open(page)
    if screenshots:
        tab.screenshot("body", screenshots / "model.png")
    expect("  and is text in the page", tab.each("#model"), [HOSTILE_NAME])
    expect("  that made no element", tab.each("#model *, img"), [])
    expect("  and ran nothing", tab.value("'injected' in window"), False)
    expect("no prediction is invented", tab.each("#table .predicted"), [])
    bars = tab.each(
        "#chart-memory svg path[fill='#1f6fe0']", "it.getBBox().height > 50"
    )
    expect("one length is drawn as bars", bars, [True])
    check_table(tab, rows)
    check_timeline(tab, 2)
    check_quiet_and_offline(tab, page)


def check_eval(tab: Tab, folder: Path, screenshots: Path | None) -> None:
    book = folder / HOSTILE_NAME.replace("/", "")
    book.write_text("The tide came in twice, and the cook was blamed. " * 20)
    options = "eval --device cpu --json --task loss --lengths 8,64,256 --data"
    command = [str(LAUNCHER), *options.split(), str(book)]
    report = json.loads(subprocess.check_output(command, cwd=folder))
    tab.open(folder / "eval.html", width=1200)
    plot = "echarts.getInstanceByDom(document.getElementById('plot')).getOption()"
    scores = [each["score"] for each in report["scores"]]
    expect("eval plots its scores", tab.value(f"{plot}.series[0].data"), scores)
    facts = tab.value("document.getElementById('facts').textContent")
    expect("the file's name is text", str(book) in facts)
    expect("nothing was injected", tab.value("window.injected ?? 0"), 0)
    if screenshots:
        tab.screenshot("body", screenshots / "eval.png")
    check_quiet_and_offline(tab, folder / "eval.html")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="write some")
    parser.add_argument(
        "--picture",
        type=Path,
        nargs=2,
        metavar=("PAGE", "PNG"),
        help="check nothing, and take a picture of a page's charts",
    )
    options = parser.parse_args()
    with browser() as tab, tempfile.TemporaryDirectory() as folder:
        if options.picture:
            tab.open(options.picture[0], width=1200)
            tab.screenshot("#overview", options.picture[1])
            return
        if options.screenshots:
            options.screenshots.mkdir(parents=True, exist_ok=True)
        check_attention(tab, Path(folder), options.screenshots)
        check_model(tab, Path(folder), options.screenshots)
        check_eval(tab, Path(folder), options.screenshots)


if __name__ == "__main__":
    main()
