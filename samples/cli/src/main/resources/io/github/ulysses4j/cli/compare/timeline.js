// One traced step: for each rank, a lane for its compute and waits, and a thin lane for its transfers.
const showTimeline = (() => {
  /** In the order of painting: a wait covers the span that it is in. */
  const KINDS = {
    other: { label: "other work", color: "#b5e0d2" },
    forward: { label: "attention forward", color: "#5b9bf3" },
    backward: { label: "attention backward", color: "#1a55ad" },
    idle: { label: "waiting for a slower rank", color: "#d5d9e0" },
    transfer: { label: "waiting for a transfer", color: "#d9362b" },
    communication: { label: "transfer under way", color: "#f2a33c" },
  };
  const RANK_HEIGHT = 44;
  const chart = newChart("chart-timeline", "canvas");
  let chosen = "ulysses";

  function eventOf([rank, kind, name, start, duration, bytes]) {
    const compute = ["forward", "backward"].find((pass) => name === `attention ${pass}`) ?? "other";
    return { kind: kind === "compute" ? compute : kind, name, bytes, value: [start / 1e3, (start + duration) / 1e3, rank] };
  }

  function bars(kind, events) {
    const [top, height] = kind === "communication" ? [0.2, 0.18] : [-0.38, 0.54];
    return {
      type: "custom",
      id: kind,
      clip: true,
      progressive: 0,
      encode: { x: [0, 1], y: 2 },
      data: events.filter((event) => event.kind === kind),
      renderItem(_, api) {
        const [left, middle] = api.coord([api.value(0), api.value(2)]);
        const [right] = api.coord([api.value(1), api.value(2)]);
        const lane = api.size([0, 1])[1];
        // Calls stay visible however short. Widening a wait would overstate it.
        const width = Math.max(right - left, kind === "communication" ? 1 : 0);
        const shape = { x: left, y: middle + top * lane, width, height: height * lane };
        return { type: "rect", shape, style: { fill: KINDS[kind].color } };
      },
    };
  }

  function tooltip({ data }) {
    const [start, end, rank] = data.value;
    const sent = data.kind === "communication" ? `, ${format.bytes(data.bytes)} sent` : "";
    return element("div", {},
      element("b", {}, `Rank ${rank}: ${KINDS[data.kind].label}`),
      element("div", {}, `${data.name}: ${format.seconds((end - start) / 1e3)}${sent}`));
  }

  function draw(timeline) {
    const events = timeline.events.map(eventOf);
    const dropped = timeline.dropped ? ` It lacks ${format.count(timeline.dropped, "later event")}, for which there was no room.` : "";
    byId("timeline-caption").textContent =
      `One measured step of ${labelOf(timeline.strategy)} on ${format.count(timeline.ranks, "rank")},` +
      ` at ${format.length(timeline.length)} tokens: the longest length that ran.${dropped}`;
    const height = Math.max(16, Math.min(RANK_HEIGHT, 700 / timeline.ranks));
    byId("chart-timeline").style.height = `${height * timeline.ranks + 70}px`;
    chart.resize();
    chart.setOption({
      animation: false,
      textStyle: { fontFamily: FONT },
      grid: { left: 62, right: 24, top: 4, bottom: 62 },
      tooltip: { ...TOOLTIP, formatter: tooltip },
      dataZoom: [{ type: "slider", filterMode: "weakFilter", showDataShadow: false, showDetail: false, brushSelect: false, height: 18, bottom: 10 }],
      xAxis: {
        min: 0,
        max: "dataMax",
        axisLabel: { color: MUTED, showMaxLabel: false, formatter: (ms) => (ms === 0 ? "0" : format.seconds(ms / 1e3, format.round)) },
        splitLine: { lineStyle: { color: RULE } },
      },
      yAxis: {
        type: "category",
        inverse: true,
        data: Array.from({ length: timeline.ranks }, (_, rank) => `Rank ${rank}`),
        axisTick: { show: false },
        axisLine: { show: false },
        axisLabel: { color: INK },
      },
      series: Object.keys(KINDS).map((kind) => bars(kind, events)),
    }, { notMerge: true });
  }

  byId("timeline-key").append(...Object.values(KINDS).map(({ label, color }) => element("span", {}, swatch(color), label)));

  return (ranks) => {
    const timelines = report.timelines.filter((timeline) => timeline.ranks === ranks);
    const strategies = timelines.map((timeline) => timeline.strategy);
    byId("timeline").hidden = timelines.length === 0;
    if (timelines.length === 0) return;
    offer(byId("timeline-choices"), strategies, labelOf, preferred(strategies, chosen, "ulysses"), (strategy) => {
      chosen = strategy;
      draw(timelines.find((timeline) => timeline.strategy === strategy));
    });
  };
})();

