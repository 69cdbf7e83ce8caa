#!/usr/bin/env python3
"""Checks the pages of `ulysses compare` and `eval` in Chromium, or takes the README's picture.

Run it with a Python that has Playwright; provide_playwright in .ci/tools.sh installs one. It drives
the Chromium on PATH, or the browser that CHROMIUM names.
"""

import argparse
import csv
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import common
from common import ulysses, ulysses_json
from playwright.sync_api import Browser, sync_playwright

# Playwright's own flags turn off most background traffic. With these, no host name resolves either.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ^NOTFOUND",
]
CHARTS = {
    "chart-speed": "tokensPerSecond",
    "chart-memory": "peakBytes",
    "chart-share": "allToAllShare",
}
HOSTILE_NAME = (
    '=1+1,"a" </script><script>window.injected=1</script><!--<script>'
    " <img src=x onerror='window.injected=1'> &amp; {{data}} $1 \\u003c\n{a|b}"
)
# The share of a canvas's pixels that are opaque. It reads a copy of the canvas, because Chromium
# logs a warning when one canvas is read repeatedly.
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


class Report:
    """An HTML report in a browser tab, with the requests and console output that it has caused."""

    def __init__(self, browser: Browser, file: Path, width: int = 1320) -> None:
        self.url = file.resolve().as_uri()
        self.requests: list[str] = []
        self.console: list[str] = []
        self.page = browser.new_page(viewport={"width": width, "height": 900})
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: self.console.append(message.text))
        self.page.on("pageerror", lambda error: self.console.append(error.message))
        self.page.goto(self.url)
        self.wait_until_drawn()

    def wait_until_drawn(self) -> None:
        self.page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )

    def each(self, selector: str, expression: str = "it.textContent") -> Any:
        """Evaluates an expression in `it` for each element that the selector finds."""
        return self.page.locator(selector).evaluate_all(
            f"all => all.map(it => {expression})"
        )

    def click(self, selector: str) -> None:
        self.page.locator(selector).click()
        self.wait_until_drawn()

    def screenshot(self, selector: str, file: Path) -> None:
        self.page.locator(selector).screenshot(path=file)


def expect(what: str, found: object, wanted: object = True) -> None:
    same = found == wanted
    common.expect(
        same, what if same else f"{what}: found {found!r}, and not {wanted!r}"
    )


def compare(folder: Path, arguments: str, *more: str) -> list[dict[str, str]]:
    """Runs `ulysses compare` in a folder, and returns the rows of its CSV file."""
    ulysses("compare", "--device", "cpu", *arguments.split(), *more, cwd=folder)
    with (folder / "compare.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def series_of(report: Report, chart: str) -> dict[str, Any]:
    instance = f"echarts.getInstanceByDom(document.getElementById('{chart}'))"
    return report.page.evaluate(
        f"Object.fromEntries({instance}.getOption().series.map(it => [it.id, it.data]))"
    )


def check_charts(report: Report, rows: list[dict[str, str]], ranks: int) -> None:
    rows = [row for row in rows if row["ranks"] == str(ranks)]
    lacking = [row["strategy"] for row in rows if row["status"] == "out of memory"]
    for chart, column in CHARTS.items():
        wanted: dict[str, list[float | None]] = {}
        predicted = "predicted" + column[0].upper() + column[1:]
        for row in rows:
            for kind, field in (("measured", column), ("predicted", predicted)):
                value = float(row[field]) if row[field] else None
                wanted.setdefault(f"{row['strategy']} {kind}", []).append(value)
        series = series_of(report, chart)
        drawn = {name: series.get(name) for name in wanted}
        expect(f"{chart} on {ranks} ranks has the CSV's figures", drawn, wanted)
        crosses = [cross["name"] for cross in series["out of memory"]]
        expect("  with a cross where memory ran out", crosses, lacking)
        lines = f"#{chart} svg path[stroke='#1f6fe0']"
        dashes = report.each(
            lines,
            "it.getBBox().width > 50 ? it.hasAttribute('stroke-dasharray') : null",
        )
        expect("  and a solid and a dashed line", {True, False} <= set(dashes))


def check_controls(report: Report, rows: list[dict[str, str]]) -> None:
    report.page.locator("#chart-memory").hover()
    report.page.locator("#chart-memory .tooltip").wait_for()
    point = next(
        row
        for row in rows
        if (row["strategy"], row["ranks"], row["length"]) == ("ulysses", "4", "128")
    )
    sizes = [int(point[field]) / 1024 for field in ("peakBytes", "predictedPeakBytes")]
    expect(
        "a tooltip shows both figures",
        report.each("#chart-memory .tooltip tr:nth-child(3) td"),
        ["ulysses", *(f"{int(size + 0.5)} KiB" for size in sizes)],
    )
    report.click("#legend [value=ring]")
    report.click("#show-predicted")
    expect(
        "a strategy and the predictions can be hidden",
        sorted(series_of(report, "chart-speed")),
        ["colai measured", "off measured", "out of memory", "ulysses measured"],
    )
    report.click("#legend [value=ring]")
    report.click("#show-predicted")


def check_table(report: Report, rows: list[dict[str, str]]) -> None:
    expect("the table has every point", len(report.each("#table tbody tr")), len(rows))
    reasons = [row["status"] + row["reason"] for row in rows if row["status"] != "ok"]
    expect("some points have no measurement", len(reasons) > 0)
    expect("  and the table says why", report.each("#table .reason"), reasons)


def check_timeline(report: Report, ranks: int) -> None:
    series = series_of(report, "chart-timeline")
    for kind in ("forward", "backward", "communication"):
        found = {event["value"][2] for event in series[kind]}
        expect(f"the timeline has each rank's {kind}", found, set(range(ranks)))
    [painted] = report.each("#chart-timeline canvas", PAINTED_SHARE)
    expect("  and its bars are painted", painted > 0.15)


def check_walkthrough(report: Report) -> None:
    def held(rank: int) -> list[str]:
        return report.each(f"#holdings figure:nth-child({rank + 1}) figcaption div")

    def cells(rank: int) -> list[str]:
        return report.each(f"#holdings figure:nth-child({rank + 1}) .held")

    expect("Ulysses starts by tokens", held(1)[0], "Q: tokens 4–7; heads 0–7")
    expect("  with no way back", report.each("#previous", "it.disabled"), [True])
    report.click("#next")
    expect("  goes on by heads", held(1)[0], "Q: tokens 0–15; heads 2–3")
    expect("  with a cell for each", len(cells(1)), 2 * 16 * 2)
    expect(
        "  that names the rank it came from",
        cells(1)[15],
        "token 15, head 2, from rank 3",
    )
    report.click("#next")
    expect("  and ends by tokens", held(1), ["Output: tokens 4–7; heads 0–7"])
    report.click("#previous")
    expect("  and can go back", "step 2 of 5" in report.each("#step-caption")[0])

    report.click("#walkthrough-choices [value=ring]")
    report.click("#steps li:nth-child(3) button")
    expect(
        "the ring brings a neighbour's keys", held(1)[1], "K, V: tokens 0–1; heads 0–7"
    )
    report.click("#steps li:last-child button")
    expect("  and stops at the gradients", report.each("#next", "it.disabled"), [True])


def check_quiet_and_offline(report: Report) -> None:
    report.page.set_viewport_size({"width": 400, "height": 900})
    report.wait_until_drawn()
    width = report.page.evaluate("document.documentElement.scrollWidth")
    expect("the page fits a narrow window", width, 400)
    expect("no exception or console message", report.console, [])
    expect("no request but for the page", report.requests, [report.url])


def check_security_policy(report: Report, folder: Path) -> None:
    """Checks that the content security policy blocks injected scripts and requests."""
    (folder / "other.js").write_text("window.injected = 1")
    refused = report.page.evaluate("""new Promise(done => {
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
    expect("  so none ran", report.page.evaluate("'injected' in window"), False)


def check_attention(browser: Browser, folder: Path, screenshots: Path | None) -> None:
    rows = compare(
        folder,
        "--strategies off,ulysses,ring,colai --ranks 2,4 --lengths 64,128,512"
        " --dim 16 --memory-limit 2M --repeat 1 --warm-up 0",
    )
    report = Report(browser, folder / "compare.html")
    if screenshots:
        report.screenshot("body", screenshots / "attention.png")
    for ranks in (2, 4):
        report.click(f"#ranks [value='{ranks}']")
        check_charts(report, rows, ranks)
        check_timeline(report, ranks)
    check_controls(report, rows)
    check_table(report, rows)
    expect("one is out of memory", len(report.each("tr.out-of-memory")) > 0)
    check_walkthrough(report)
    expect("the licence is there", "Apache License" in report.each("#licences")[0])
    check_quiet_and_offline(report)
    check_security_policy(report, folder)


def check_model(browser: Browser, folder: Path, screenshots: Path | None) -> None:
    (folder / HOSTILE_NAME).mkdir(parents=True)
    (folder / HOSTILE_NAME / "config.json").write_text(json.dumps(CONFIG))
    rows = compare(
        folder,
        "--strategies off,ulysses,colai --ranks 2 --lengths 64 --repeat 1 --warm-up 0 --no-predictions --model",
        HOSTILE_NAME,
    )
    expect("a name is no formula in the CSV", rows[0]["model"], "'" + HOSTILE_NAME)
    report = Report(browser, folder / "compare.html")
    if screenshots:
        report.screenshot("body", screenshots / "model.png")
    expect("  and is text in the page", report.each("#model"), [HOSTILE_NAME])
    expect("  that made no element", report.each("#model *, img"), [])
    expect("  and ran nothing", report.page.evaluate("'injected' in window"), False)
    expect("no prediction is invented", report.each("#table .predicted"), [])
    bars = report.each(
        "#chart-memory svg path[fill='#1f6fe0']", "it.getBBox().height > 50"
    )
    expect("one length is drawn as bars", bars, [True])
    check_table(report, rows)
    check_timeline(report, 2)
    check_quiet_and_offline(report)


def check_eval(browser: Browser, folder: Path, screenshots: Path | None) -> None:
    book = folder / HOSTILE_NAME.replace("/", "")
    book.write_text("The tide came in twice, and the cook was blamed. " * 20)
    options = "eval --device cpu --task loss --lengths 8,64,256 --data"
    printed = ulysses_json(*options.split(), book, cwd=folder)
    report = Report(browser, folder / "eval.html", width=1200)
    plot = "echarts.getInstanceByDom(document.getElementById('plot')).getOption()"
    scores = [each["score"] for each in printed["scores"]]
    expect(
        "eval plots its scores", report.page.evaluate(f"{plot}.series[0].data"), scores
    )
    facts = report.page.evaluate("document.getElementById('facts').textContent")
    expect("the file's name is text", str(book) in facts)
    expect("nothing was injected", report.page.evaluate("window.injected ?? 0"), 0)
    if screenshots:
        report.screenshot("body", screenshots / "eval.png")
    check_quiet_and_offline(report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--screenshots",
        type=Path,
        metavar="DIR",
        help="also save a screenshot of each page",
    )
    parser.add_argument(
        "--picture",
        type=Path,
        nargs=2,
        metavar=("PAGE", "PNG"),
        help="check nothing, and take a picture of a page's charts",
    )
    options = parser.parse_args()
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if chromium is None:
        sys.exit("There is no chromium. Install it, or name it in CHROMIUM.")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=CHROMIUM_FLAGS,
            chromium_sandbox=os.geteuid() != 0,  # the sandbox refuses to run as root
        )
        if options.picture:
            page, picture = options.picture
            Report(browser, page, width=1200).screenshot("#overview", picture)
            return
        for check in (check_attention, check_model, check_eval):
            check(browser, Path(folder), options.screenshots)


if __name__ == "__main__":
    main()
