// An evaluation's plot and table. Text enters the page only as text nodes.
"use strict";

(() => {
  const byId = (id) => document.getElementById(id);
  const { run, licences } = JSON.parse(byId("data").textContent);
  const isLoss = run.metric === "loss";
  const lengths = [...new Set(run.scores.map((it) => it.length))];
  const names = [...new Set(run.scores.map((it) => it.series))];
  const scoreAt = (name, length) => run.scores.find((it) => it.series === name && it.length === length);
  const tokens = (length) => (length % 1024 === 0 ? `${length / 1024}K` : String(length));
  const shown = (score) => (score === null ? "not finite" : isLoss ? score.toFixed(4) : `${(100 * score).toFixed(1)}%`);
  // ECharts reads braces in a label as markup.
  const labelOf = (name) => name.replace(/[{}]/g, "");

  function element(tag, ...children) {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  }

  function line(name) {
    const isAll = name === "all";
    return {
      type: "line",
      name: labelOf(name),
      data: lengths.map((length) => scoreAt(name, length).score),
      z: isAll ? 3 : 2,
      symbolSize: isAll ? 9 : 5,
      lineStyle: { width: isAll ? 3 : 1.2 },
      ...(isAll && { color: "#1b2430" }),
      ...(isAll && run.chance > 0 && {
        markLine: { symbol: "none", data: [{ yAxis: run.chance }], label: { formatter: "chance" } },
      }),
    };
  }

  const facts = {
    Model: run.model ?? "the built-in one, untrained",
    Data: run.data.join(", ") || "the built-in text",
    Type: run.dtype + (run.int8Cache ? ", with an int8 cache" : ""),
  };
  byId("title").textContent = `${run.task}: ${run.metric} against length`;
  byId("facts").append(...Object.entries(facts).flatMap(([term, text]) => [element("dt", term), element("dd", text)]));
  byId("licences").textContent = licences;
  byId("method").textContent = isLoss
    ? "Each point is the mean loss, in nats, of the tokens from the length before it up to its own."
    : `Each point of “all” is the mean of ${run.scores[0].samples} greedy replies. ${run.notices.join(" ")}`;

  const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  byId("scores").append(
    element("thead", row("th", ["length", ...names])),
    element("tbody", ...lengths.map((length) =>
      row("td", [tokens(length), ...names.map((name) => shown(scoreAt(name, length).score))]))));

  const plot = echarts.init(byId("plot"), null, { renderer: "svg" });
  plot.setOption({
    animation: false,
    grid: { left: 60, right: 60, top: 50, bottom: 50 },
    legend: { show: names.length > 1, top: 0 },
    xAxis: { type: "category", data: lengths.map(tokens), name: "tokens", nameLocation: "middle", nameGap: 30 },
    yAxis: isLoss
      ? { scale: true, name: "nats" }
      : { min: 0, max: 1, name: run.metric, axisLabel: { formatter: (value) => `${Math.round(100 * value)}%` } },
    series: names.map(line),
  });
  addEventListener("resize", () => plot.resize());
})();
