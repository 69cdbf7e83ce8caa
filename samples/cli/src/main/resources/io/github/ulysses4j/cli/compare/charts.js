// Speed, memory and the all-to-all's share against length, for one rank count.
const showCharts = (() => {
  const METRICS = [
    { id: "chart-speed", field: "tokensPerSecond", predicted: "predictedTokensPerSecond", text: format.number },
    { id: "chart-memory", field: "peakBytes", predicted: "predictedPeakBytes", text: format.bytes },
    { id: "chart-share", field: "allToAllShare", predicted: "predictedAllToAllShare", text: format.percent },
  ].map((metric) => ({ ...metric, chart: newChart(metric.id, "svg") }));
  const CROSS = "path://M0,2L2,0L5,3L8,0L10,2L7,5L10,8L8,10L5,7L2,10L0,8L3,5Z";
  const DASHES = "path://M0,0H6V2H0ZM10,0H16V2H10ZM20,0H26V2H20Z";
  const hasOneLength = report.lengths.length === 1;
  const hidden = new Set();
  let points = [];

  const shown = () => report.strategies.filter((strategy) => !hidden.has(strategy));
  const showsPredictions = () => hasPredictions && byId("show-predicted").checked;
  const pointAt = (strategy, length) => points.find((it) => it.strategy === strategy && it.length === length);
  const valuesOf = (strategy, field) => report.lengths.map((length) => pointAt(strategy, length)?.[field] ?? null);

  function lines(metric, strategy) {
    const { color, symbol } = lookOf(strategy);
    // Without a zlevel, ECharts warns when the pointer marks a line that has no symbols.
    const line = { type: "line", name: strategy, color, zlevel: 0, emphasis: { focus: "series" } };
    const z = strategy === "ulysses" ? 4 : 3; // usp often has the same values
    const measured = { ...line, id: `${strategy} measured`, data: valuesOf(strategy, metric.field), symbol, symbolSize: 8, z };
    const values = valuesOf(strategy, metric.predicted);
    const predicted = {
      ...line,
      id: `${strategy} predicted`,
      data: values,
      // A lone value has no line to show it, so it gets a few dashes.
      symbol: values.filter((value) => value !== null).length === 1 ? DASHES : "none",
      symbolSize: [26, 2],
      lineStyle: { type: "dashed", width: 1.25, opacity: 0.7 },
    };
    return showsPredictions() ? [measured, predicted] : [measured];
  }

  /** A single length cannot make a line, so it is drawn as bars: filled if measured, and dashed if predicted. */
  function bars(metric, strategy) {
    const { color } = lookOf(strategy);
    const bar = { type: "bar", name: strategy, color, barCategoryGap: "12%", barGap: "25%", barMaxWidth: 44 };
    const upright = shown().length > 3 ? { rotate: 90, align: "left", verticalAlign: "middle" } : {};
    const label = { show: true, position: "top", color: INK, fontSize: 11, formatter: ({ value }) => metric.text(value), ...upright };
    const measured = { ...bar, id: `${strategy} measured`, data: valuesOf(strategy, metric.field), label };
    const outline = { color: "transparent", borderColor: color, borderType: "dashed", borderWidth: 1.25 };
    const predicted = { ...bar, id: `${strategy} predicted`, data: valuesOf(strategy, metric.predicted), itemStyle: outline };
    return showsPredictions() ? [measured, predicted] : [measured];
  }

  /** A point that ran out of memory has no value, so its cross stands above the plot. */
  function crosses() {
    const data = report.lengths.flatMap((length, index) => {
      const failed = shown().filter((strategy) => pointAt(strategy, length)?.status === "out of memory");
      return failed.map((strategy, i) => {
        const inRow = Math.min(4, failed.length - (i - (i % 4)));
        return {
          name: strategy,
          value: [index, 1],
          symbolOffset: [13 * ((i % 4) - (inRow - 1) / 2), -12 - 13 * Math.floor(i / 4)],
          itemStyle: { color: lookOf(strategy).color, opacity: 1 },
        };
      });
    });
    return { type: "scatter", id: "out of memory", yAxisIndex: 1, symbol: CROSS, symbolSize: 11, data };
  }

  function limitLine() {
    const position = hasOneLength ? "insideEndTop" : "insideStartTop";
    const label = { formatter: `limit, ${format.bytes(report.memoryLimit, format.round)}`, position, color: ALARM };
    return {
      type: "line",
      id: "limit",
      markLine: { silent: true, symbol: "none", label, lineStyle: { color: ALARM, type: "dotted" }, data: [{ yAxis: report.memoryLimit }] },
    };
  }

  function valueAxis(metric, series) {
    const values = series.flatMap((each) => each.data).filter((value) => value !== null);
    const axis = { splitLine: { lineStyle: { color: RULE } } };
    const labelled = (formatter) => ({ axisLabel: { color: MUTED, formatter } });
    if (metric.field === "allToAllShare") {
      const max = Math.max(0, ...values) === 0 ? 0.01 : null;
      return { ...axis, type: "value", min: 0, max, ...labelled((share) => `${format.round(100 * share)}%`) };
    }
    const isMemory = metric.field === "peakBytes";
    if (isMemory && report.memoryLimit !== null) values.push(report.memoryLimit);
    if (values.length === 0) return { ...axis, type: "value", min: 0, max: 1, axisLabel: { show: false } };
    const [least, most] = [Math.min(...values), Math.max(...values)];
    if (isMemory && hasOneLength) {
      const interval = 2 ** Math.ceil(Math.log2(most / 7));
      const max = interval * Math.ceil((1.1 * most) / interval);
      return { ...axis, type: "value", min: 0, max, interval, ...labelled((bytes) => format.bytes(bytes, format.round)) };
    }
    if (isMemory) {
      const [min, max] = [2 ** Math.ceil(Math.log2(least) - 1.1), 2 ** Math.floor(Math.log2(most) + 1.1)];
      return { ...axis, type: "log", logBase: 2, min, max, splitNumber: 8, ...labelled((bytes) => format.bytes(bytes, format.round)) };
    }
    // Lines that stay within a factor of 20 are easier to compare from zero.
    return { ...axis, type: most / least > 20 && !hasOneLength ? "log" : "value", ...labelled(format.compact) };
  }

  function tooltip(metric, category) {
    const length = report.lengths.find((each) => format.length(each) === category);
    const row = (tag, ...cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));
    const rows = shown().map((strategy) => pointAt(strategy, length)).filter(Boolean).map((point) =>
      row("td",
        [swatch(lookOf(point.strategy).color), labelOf(point.strategy)],
        isMeasured(point) ? metric.text(point[metric.field]) : point.status,
        point[metric.predicted] === null ? "" : metric.text(point[metric.predicted])));
    return element("table", {}, row("th", `${category} tokens`, "measured", hasPredictions ? "predicted" : ""), ...rows);
  }

  function draw(metric) {
    const series = shown().flatMap((strategy) => (hasOneLength ? bars : lines)(metric, strategy));
    const hasLimit = metric.field === "peakBytes" && report.memoryLimit !== null;
    metric.chart.setOption({
      animation: false,
      textStyle: { fontFamily: FONT },
      grid: { left: 62, right: 8, top: 36, bottom: 44 },
      tooltip: { ...TOOLTIP, trigger: "axis", formatter: ([first]) => tooltip(metric, first.axisValue) },
      xAxis: {
        type: "category",
        data: report.lengths.map(format.length),
        name: "tokens in a sequence",
        nameLocation: "middle",
        nameGap: 28,
        axisTick: { alignWithLabel: true },
        axisLine: { lineStyle: { color: MUTED } },
      },
      yAxis: [valueAxis(metric, series), { show: false, min: 0, max: 1 }],
      series: [...series, crosses(), ...(hasLimit ? [limitLine()] : [])],
    }, { notMerge: true });
  }

  const drawAll = () => METRICS.forEach(draw);

  function chip(strategy) {
    const button = element("button", { type: "button", value: strategy }, swatch(lookOf(strategy).color), labelOf(strategy));
    const tell = (type) => METRICS.forEach(({ chart }) => chart.dispatchAction({ type, seriesName: strategy }));
    button.setAttribute("aria-pressed", true);
    button.onmouseenter = () => tell("highlight");
    button.onmouseleave = () => tell("downplay");
    button.onclick = () => {
      if (!hidden.delete(strategy)) hidden.add(strategy);
      button.setAttribute("aria-pressed", !hidden.has(strategy));
      drawAll();
    };
    return button;
  }

  /** Returns a sentence that compares the fastest strategy, at the longest length that ran, with sequence parallelism off. */
  function summary() {
    const ran = points.filter((point) => isMeasured(point) && point.strategy !== "off");
    if (ran.length === 0) return points.some(isMeasured) ? "" : "No point could be measured. The table of figures says why.";
    const length = Math.max(...ran.map((point) => point.length));
    const [best, ...others] = ran.filter((point) => point.length === length).sort((a, b) => b.tokensPerSecond - a.tokensPerSecond);
    const figures = (point) => `${format.number(point.tokensPerSecond)} tokens/s in ${format.bytes(point.peakBytes)} a rank`;
    const lead = others.length ? `the fastest strategy was ${best.strategy}, with` : `${best.strategy} ran at`;
    const off = pointAt("off", length);
    const without = off ? ` With sequence parallelism off: ${isMeasured(off) ? figures(off) : off.status}.` : "";
    return `At ${format.length(length)} tokens, ${lead} ${figures(best)}.${without}`;
  }

  byId("legend").append(...report.strategies.map(chip));
  byId("predicted-key").hidden = !hasPredictions;
  byId("show-predicted").onchange = drawAll;

  return (ranks) => {
    points = report.points.filter((point) => point.ranks === ranks);
    byId("overview-title").textContent = `Against length, on ${format.count(ranks, "rank")}`;
    byId("summary").textContent = summary();
    byId("memory-key").hidden = !points.some((point) => point.status === "out of memory");
    drawAll();
  };
})();

