// The report's data, and what all parts of the page use. Text enters the page only as text nodes.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);

const INK = "#1b2430";
const MUTED = "#5a6675";
const RULE = "#e6eaef";
const ALARM = "#b3261e";
const FONT = getComputedStyle(document.body).fontFamily;

/** Colour is never the only difference: each strategy has a marker too. */
const LOOKS = {
  off: { color: "#3d4654", symbol: "rect" },
  ulysses: { color: "#1f6fe0", symbol: "circle" },
  ring: { color: "#e8710a", symbol: "triangle" },
  usp: { color: "#00a3b4", symbol: "diamond" },
  allgather: { color: "#2e9e44", symbol: "roundRect" },
  distflash: { color: "#9b51e0", symbol: "arrow" },
  megatron: { color: "#d6338a", symbol: "emptyCircle" },
  colai: { color: "#9a7b12", symbol: "emptyTriangle" },
};

const byId = (id) => document.getElementById(id);
const lookOf = (strategy) => LOOKS[strategy] ?? { color: MUTED, symbol: "circle" };
const labelOf = (strategy) => (strategy === "off" ? "SP off" : strategy);
const isMeasured = (point) => point.status === "ok";
const hasPredictions = report.points.some((point) => point.predictedStepSeconds !== null);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(color) {
  const made = element("i", { className: "swatch" });
  made.style.background = color;
  return made;
}

/** Fills a group with a button for each value, and chooses `first`. */
function offer(group, values, labelOfValue, first, onChoice) {
  const buttons = values.map((value) =>
    element("button", { type: "button", value, onclick: () => choose(value) }, labelOfValue(value)));
  function choose(chosen) {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", values[i] === chosen));
    onChoice(chosen);
  }
  group.replaceChildren(...buttons);
  choose(first);
}

/** Returns the first of `choices` that is in `available`, or else the first available value. */
function preferred(available, ...choices) {
  return choices.find((choice) => available.includes(choice)) ?? available[0];
}

function newChart(id, renderer) {
  const chart = echarts.init(byId(id), null, { renderer });
  new ResizeObserver(() => chart.resize()).observe(byId(id));
  return chart;
}

/** A tooltip's formatter must return an element: ECharts would parse a string as HTML. */
const TOOLTIP = {
  className: "tooltip",
  transitionDuration: 0,
  confine: true,
  borderColor: RULE,
  textStyle: { color: INK, fontSize: 12, fontFamily: FONT },
};

const format = {
  /** At least three digits, as in the terminal. */
  number: (value) => (value >= 99.95 ? Math.round(value).toLocaleString("en-US") : value.toPrecision(3)),
  /** For a value that is round already, such as a tick's. */
  round: (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 5 }),
  compact: (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 }),
  count: (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`,
  percent: (share) => `${(100 * share).toFixed(1)}%`,
  change: (ratio) => `${ratio < 1 ? "−" : "+"}${Math.abs(100 * (ratio - 1)).toFixed(0)}%`,

  bytes(bytes, number = format.number) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    const power = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10 + 1e-9), 0), units.length - 1);
    return `${power === 0 ? bytes : number(bytes / 1024 ** power)} ${units[power]}`;
  },

  /** As the command line takes it: 64K is 65,536. */
  length(tokens) {
    const power = [3, 2, 1].find((each) => tokens % 1024 ** each === 0);
    return power ? tokens / 1024 ** power + "KMG"[power - 1] : tokens.toLocaleString("en-US");
  },

  seconds(seconds, number = format.number) {
    const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
    return `${number(seconds * scale)} ${unit}`;
  },
};

