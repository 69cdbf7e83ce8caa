// Which tokens and heads each rank holds, step by step. A grid is a string with a character for
// each token of each head: the rank that it came from, or a dot where it is not held.
const showWalkthrough = (() => {
  const RANK_COLORS = ["#1f6fe0", "#e8710a", "#2e9e44", "#9b51e0", "#d6338a", "#00a3b4", "#9a7b12", "#3d4654"];
  const STAGES = {
    inputs: { title: "Inputs", queries: "Q", keys: "K, V" },
    forward: { title: "Forward", queries: "Q", keys: "K, V" },
    output: { title: "Output", queries: "Output", keys: "K, V" },
    backward: { title: "Backward", queries: "Q, dO", keys: "K, V" },
    gradients: { title: "Gradients", queries: "dQ", keys: "dK, dV" },
  };
  const WIDTH = 280;
  const MARGIN = 18;
  const TITLE_HEIGHT = 18;
  let chosen = "ulysses";
  let run;
  let current = 0;

  function shape(tag, attributes, ...children) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    made.append(...children);
    return made;
  }

  function cellsOf(grid) {
    return [...grid].map((source, i) => ({ head: Math.floor(i / run.tokens), token: i % run.tokens, source }));
  }

  /** Returns, for example, "tokens 0–1, 14–15". */
  function ranges(noun, numbers) {
    const sorted = [...new Set(numbers)].sort((a, b) => a - b);
    const starts = sorted.filter((number) => !sorted.includes(number - 1));
    const ends = sorted.filter((number) => !sorted.includes(number + 1));
    const parts = starts.map((start, i) => (start === ends[i] ? start : `${start}–${ends[i]}`));
    return `${noun}${sorted.length === 1 ? "" : "s"} ${parts.join(", ")}`;
  }

  function inWords(title, grid) {
    const held = cellsOf(grid).filter((cell) => cell.source !== ".");
    if (held.length === 0) return [];
    const tokens = ranges("token", held.map((cell) => cell.token));
    return [element("div", {}, `${title}: ${tokens}; ${ranges("head", held.map((cell) => cell.head))}`)];
  }

  /** Draws a grid from `top`, over the rank's own inputs, and returns its shapes and its bottom. */
  function drawGrid(title, grid, inputs, top) {
    const width = (WIDTH - MARGIN) / run.tokens;
    const height = run.heads > 8 ? 9 : 13;
    const heads = grid.length / run.tokens;
    const y = (head) => top + TITLE_HEIGHT + head * height;
    const cells = cellsOf(grid).map(({ head, token, source }, i) => {
      const state = source !== "." ? "held" : inputs[i] !== "." ? "kept" : "empty";
      const fill = RANK_COLORS[state === "held" ? source : inputs[i]] ?? "none";
      const box = { x: MARGIN + token * width, y: y(head), width: width - 1, height: height - 1, rx: 1.5 };
      const hint = state === "held" ? [shape("title", {}, `token ${token}, head ${head}, from rank ${source}`)] : [];
      return shape("rect", { ...box, fill, class: state }, ...hint);
    });
    const label = (x, baseline, anchor, text) => shape("text", { x, y: baseline, "text-anchor": anchor }, text);
    const labels = [
      label(MARGIN, y(0) - 4, "start", `${title}, heads ↓`),
      label(WIDTH - 1, y(0) - 4, "end", `tokens 0–${run.tokens - 1} →`),
      ...[...new Set([0, heads - 1])].map((head) => label(MARGIN - 4, y(head) + height - 3, "end", head)),
    ];
    return { shapes: [...cells, ...labels], bottom: y(heads) };
  }

  function drawRank(step, rank) {
    const names = STAGES[step.stage];
    const inputs = run.steps[0];
    const queries = drawGrid(names.queries, step.queries[rank], inputs.queries[rank], 0);
    const keys = drawGrid(names.keys, step.keys[rank], inputs.keys[rank], queries.bottom + 2);
    const words = [...inWords(names.queries, step.queries[rank]), ...inWords(names.keys, step.keys[rank])];
    return element("figure", {},
      element("h3", {}, swatch(RANK_COLORS[rank]), `Rank ${rank}`),
      shape("svg", { viewBox: `0 0 ${WIDTH} ${keys.bottom}`, "aria-hidden": true }, ...queries.shapes, ...keys.shapes),
      element("figcaption", {}, ...(words.length ? words : ["No work in this round"])));
  }

  function titleOf(step) {
    const rounds = run.steps.filter((each) => each.stage === step.stage);
    return STAGES[step.stage].title + (rounds.length > 1 ? ` ${rounds.indexOf(step) + 1}` : "");
  }

  const hasRemoteRows = (grids) => grids.some((grid, rank) => [...grid].some((source) => source !== "." && Number(source) !== rank));

  function captionOf(step) {
    const movedIn = (stage) =>
      run.steps.some((each) => each.stage === stage && (hasRemoteRows(each.queries) || hasRemoteRows(each.keys)));
    const opening = (stage) => (movedIn(stage) ? "After the last exchange, each" : "With no exchange at all, each");
    if (step.stage === "inputs") {
      return chosen === "off"
        ? "Each rank has a whole sequence of its own, with all heads."
        : "Before any exchange, each rank has its own tokens, with all heads.";
    }
    if (step.stage === "output") return `${opening("forward")} rank has the output of its own tokens.`;
    if (step.stage === "gradients") return `${opening("backward")} rank has the gradients of its own tokens.`;
    const remote = [hasRemoteRows(step.queries) && "queries", hasRemoteRows(step.keys) && "keys and values"].filter(Boolean);
    const origin = remote.length ? `Exchanges have brought ${remote.join(", ")} from other ranks.` : "It is all the rank’s own.";
    return `This is what each rank’s kernel reads. ${origin}`;
  }

  function go(index) {
    current = index;
    const step = run.steps[index];
    byId("previous").disabled = index === 0;
    byId("next").disabled = index === run.steps.length - 1;
    byId("steps").querySelectorAll("button").forEach((button, i) => button.setAttribute("aria-current", i === index ? "step" : "false"));
    byId("step-caption").replaceChildren(
      element("b", {}, `${labelOf(chosen)}, step ${index + 1} of ${run.steps.length}: ${titleOf(step).toLowerCase()}. `), captionOf(step));
    byId("holdings").replaceChildren(...step.queries.map((_, rank) => drawRank(step, rank)));
  }

  function note() {
    const size = `${format.count(run.tokens, "token")}, ${format.count(run.heads, "head")} and ${format.count(run.kvHeads, "KV head")}`;
    const unseen = report.strategies.includes("colai") ? " colai calls no kernel, so it cannot be watched in this way." : "";
    return "A cell’s colour is the rank that it came from. Pale cells are a rank’s own inputs, which it keeps throughout." +
      ` Read from a real forward and backward pass on ${format.count(run.ranks, "rank")} (threads on the CPU), with ${size},` +
      ` and ${run.causal ? "a causal mask" : "no mask"}. Each row of its tensors carried its token, head and rank as numbers,` +
      ` and a stand-in for the kernel noted what the strategy handed it.${unseen}`;
  }

  function start(walkthrough) {
    chosen = walkthrough.strategy;
    run = walkthrough.run;
    byId("steps").replaceChildren(...run.steps.map((step, i) =>
      element("li", {}, element("button", { type: "button", onclick: () => go(i) }, titleOf(step)))));
    byId("walkthrough-note").textContent = note();
    go(0);
  }

  byId("previous").onclick = () => go(current - 1);
  byId("next").onclick = () => go(current + 1);

  return (ranks) => {
    const walkthroughs = report.walkthroughs.filter((walkthrough) => walkthrough.ranks === ranks);
    const strategies = walkthroughs.map((walkthrough) => walkthrough.strategy);
    byId("walkthrough").hidden = walkthroughs.length === 0;
    if (walkthroughs.length === 0) return;
    offer(byId("walkthrough-choices"), strategies, labelOf, preferred(strategies, chosen, "ulysses"),
      (strategy) => start(walkthroughs.find((walkthrough) => walkthrough.strategy === strategy)));
  };
})();

