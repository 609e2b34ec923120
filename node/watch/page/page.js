// Names come from peers, so text enters the document only as text nodes, never as markup.
"use strict";

const POLL_MS = 2000, PATIENCE_MS = 10000, MOST_ROWS = 256;
const COLOURS = [
  "#3b82f6", "#f59e0b", "#10b981", "#ec4899", "#8b5cf6", "#06b6d4", "#ef4444", "#84cc16",
  "#6366f1", "#f97316", "#14b8a6", "#d946ef", "#a16207", "#0369a1", "#be123c", "#64748b",
];

// Figures in words.

const known = (value) => typeof value === "number";
const round = (value, digits) => String(Number(value.toPrecision(digits)));
const percent = (share) => (100 * share).toFixed(2) + "%";

function number(value) {
  const size = Math.abs(value);
  if (size >= 1e6 || (size > 0 && size < 1e-3)) return value.toExponential(1);
  return value.toFixed(size < 10 ? 4 : size < 1000 ? 2 : 0);
}

function prefixed(value, space, unit) {
  let power = 0;
  for (; Math.abs(value) >= 999.5 && power < 5; power++) value /= 1000;
  return round(value, 3) + space + ["", "k", "M", "G", "T", "P"][power] + unit;
}

const count = (value) => prefixed(value, "", "");
const bytes = (value) => prefixed(value, " ", "B");
const rate = (value) => bytes(value) + "/s";

function duration(seconds) {
  const s = Math.round(seconds), m = Math.floor(s / 60), h = Math.floor(m / 60);
  const pair = (large, unit, small, smaller) => large + unit + (small ? ` ${small}${smaller}` : "");
  return h ? pair(h, "h", m % 60, "m") : m ? pair(m, "m", s % 60, "s") : s + "s";
}

const ago = (seconds) => `${duration(seconds)} ago`;
const say = (value, wording) => (known(value) ? wording(value) : "–");
const each = (wording) => (values) => values.map((value) => say(value, wording)).join(" / ");
const matrix = (rows) => rows.map((row) => row.join(", ")).join(" / ");
const sayAny = (value, wording) => (Array.isArray(value) ? wording(value) : say(value, wording));

// Elements.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const swatch = (colour) => html("i", { class: "swatch", style: `background: ${colour}` });

// What is shown.

const CHARTS = [
  { title: "Training loss", field: "loss", wording: number },
  { title: "Evaluation loss", field: "eval_loss", wording: number },
  { title: "Accuracy", field: "accuracy", wording: percent, tick: (v) => round(100 * v, 4) + "%" },
  { title: "RMSE", field: "rmse", wording: number },
  { title: "Disagreement", field: "disagreement", wording: number, fromZero: true },
  { title: "Samples per second", field: "samples_per_s", wording: count, tick: count, fromZero: true },
  { title: "Traffic sent", field: "bytes_sent", wording: rate, tick: rate, fromZero: true },
];

// The last three are known in a job with two classes.
const CLASS_SCORES = [
  ["Balanced accuracy", "balanced_accuracy", percent], ["AUC", "auc", number],
  ["Majority's share", "majority_share", percent], ["Lowest recall", "lowest_recall", percent],
  ["Recall", "recall", each(percent)], ["Precision", "precision", each(percent)],
  ["Confusion", "confusion", matrix],
];

const COLUMNS = [
  ["Address", "address"], ["Device", "device"], ["Samples/s", "samples_per_s", count],
  ["Loss", "loss", number], ["Eval loss", "eval_loss", number], ["Accuracy", "accuracy", percent],
  ...CLASS_SCORES, ["Held out", "held_out", count],
  ["RMSE", "rmse", number], ["Scored", "eval_age_seconds", ago],
  ["Disagreement", "disagreement", number],
  ["Sent", "bytes_sent", bytes], ["Received", "bytes_received", bytes],
];

const POOLING = "Means of the live sites' scores, weighted by their held-out samples. " +
  "With two classes, all but the AUC come from the sum of the sites' counts.";

let data = null; // The latest answer.
let spotlight = null; // The name of the node under the pointer.

const isLive = (node) => node.state === "alive" || node.state === "suspect";
const liveNodes = () => data.status.nodes.filter(isLive);

function stateOf(node) {
  const ended = node.state === "left" && ["finished", "diverged"].includes(node.phase);
  return (node.state === "alive" || ended ? node.phase : null) ?? node.state;
}

function meanOf(field) {
  const values = liveNodes().map((node) => node[field]).filter(known);
  return values.length ? values.reduce((a, b) => a + b) / values.length : null;
}

function agreement() {
  const agreements = liveNodes().map((node) => node.agreement);
  return agreements.includes("poor") ? "too high" : agreements.includes("healthy") ? "healthy" : "–";
}

function alerts() {
  const { missing, missing_sites: names, wait } = data.status;
  const more = missing > names.length ? ` and ${missing - names.length} more` : "";
  return [missing && `missing: ${names.join(", ")}${more}`, wait, ...data.warnings].filter(Boolean);
}

function drawSummary() {
  const { status } = data, done = say(status.progress, (p) => (100 * p).toFixed(1) + "%");
  const [score, field, wording] = [
    ["Mean accuracy", "accuracy", percent], ["Mean RMSE", "rmse", number],
    ["Mean evaluation loss", "eval_loss", number],
  ].find(([, name]) => known(meanOf(name))) ?? ["Mean loss", "loss", number];
  const ages = liveNodes().map((node) => node.eval_age_seconds).filter(known);
  const scored = field !== "loss" && ages.length ? `, ${ago(Math.max(...ages))}` : "";
  const all = status.all_sites;
  const tiles = [
    ["Progress", done], ["Time left", say(status.seconds_left, duration)],
    all ? ["Accuracy, all sites" + scored, say(all.accuracy, percent)]
      : [score + scored, say(meanOf(field), wording)],
    ...(all ? [["Balanced accuracy", say(all.balanced_accuracy, percent)], ["Mean AUC", say(all.auc, number)]] : []),
    ["Members", String(status.members)],
    ["Disagreement", agreement()],
    ["Samples", count(status.cluster_samples)], ["Samples per second", say(status.samples_per_s, count)],
  ];
  byId("tiles").replaceChildren(
    ...tiles.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
  byId("progress").hidden = !known(status.progress);
  byId("progress").value = status.progress ?? 0;
  byId("job").textContent = [data.job, `seen from ${status.node}`].filter(Boolean).join(" · ");
  if (byId("warnings").textContent !== alerts().join("")) // Or it would be read out again.
    byId("warnings").replaceChildren(...alerts().map((text) => html("p", {}, text)));
  document.title = known(status.progress) ? `${done} · rumor` : "rumor";
}

function drawMembers() {
  const all = data.status.nodes, nodes = all.slice(0, MOST_ROWS);
  const columns = COLUMNS.filter(([, field]) => nodes.some((node) => node[field] !== null));
  const align = (wording) => (wording ? { class: "number" } : {});
  const rowOf = (node) => {
    const colour = COLOURS[data.traces.findIndex((trace) => trace.name === node.name)];
    const shown = isLive(node) ? node : { ...node, samples_per_s: null };
    const row = html("tr", isLive(node) ? {} : { class: "gone" },
      html("td", {}, swatch(colour ?? "none"), node.name),
      html("td", {}, html("span", { class: `state ${stateOf(node)}` }, stateOf(node))),
      ...columns.map(([, field, wording]) =>
        html("td", align(wording), wording ? sayAny(shown[field], wording) : shown[field] ?? "–")));
    row.onpointerenter = () => highlight(node.name);
    return row;
  };
  document.querySelector("thead").replaceChildren(html("tr", {},
    ...[["Node"], ["State"], ...columns].map(([title, , wording]) => html("th", align(wording), title))));
  document.querySelector("tbody").replaceChildren(...nodes.map(rowOf));
  const pooled = data.status.all_sites;
  document.querySelector("tfoot").replaceChildren(...(pooled ? [html("tr", {},
    html("th", { colspan: 2, scope: "row", title: POOLING }, "All sites"),
    ...columns.map(([, field, wording]) =>
      html("td", align(wording), field in pooled ? sayAny(pooled[field], wording) : "")))] : []));
  byId("note").textContent = all.length > COLOURS.length
    ? `The charts show ${data.traces.length} of ${all.length} nodes, and the table ${nodes.length}.` : "";
}

// Charts.

// At most five round steps that cover the range.
function valueTicks(low, high) {
  const span = Math.max(high - low, Math.abs(high) / 100, 1e-9);
  const unit = 10 ** Math.floor(Math.log10(span / 5));
  for (const step of [1, 2, 5, 10, 20].map((multiple) => multiple * unit)) {
    const first = Math.floor(low / step), steps = Math.max(1, Math.ceil(high / step) - first);
    if (steps <= 5) return Array.from({ length: steps + 1 }, (_, i) => (first + i) * step);
  }
  return [low, low + span];
}

function timeTicks(from, to, most) {
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
  const step = steps.find((s) => (to - from) / s <= most) ?? 86400 * Math.ceil((to - from) / most / 86400);
  return Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, i) => from + i * step);
}

// The first moments would flatten the rest, so they may lie off the chart.
function valueRange(chart, curves, from, to) {
  const settled = from + (to - from) / 50;
  const values = curves.flatMap(({ points }) =>
    points.filter(([x], i) => (i > 0 && x >= settled) || i + 2 >= points.length).map(([, y]) => y));
  return [chart.fromZero ? 0 : Math.min(...values), Math.max(...values)];
}

function latestOf(chart, curves) {
  const live = new Set(liveNodes().map((node) => node.name));
  const values = curves.filter(({ name }) => live.has(name)).map(({ points }) => points.at(-1)[1]);
  if (!values.length) return "";
  return [...new Set([Math.min(...values), Math.max(...values)].map(chart.wording))].join(" – ");
}

function drawTip(chart, curves, seconds, since) {
  const nearest = (points) =>
    points.reduce((a, b) => (Math.abs(b[0] - seconds) < Math.abs(a[0] - seconds) ? b : a));
  chart.tip.replaceChildren(html("div", {}, duration(seconds - since)),
    ...curves.map(({ name, colour, points }) =>
      html("div", {}, swatch(colour), name, html("b", {}, chart.wording(nearest(points)[1])))));
}

function drawChart(chart, curves, from, to) {
  const { width, height } = chart.plot.getBoundingClientRect();
  const ticks = valueTicks(...valueRange(chart, curves, from, to));
  const labels = ticks.map(chart.tick ?? ((value) => (Math.abs(value) < 1e6 ? round(value, 5) : number(value))));
  const left = 16 + 6.5 * Math.max(...labels.map((label) => label.length));
  const right = width - 8, top = 14, bottom = height - 22;
  const xOf = (x) => left + ((right - left) * (x - from)) / (to - from);
  const yOf = (y) => bottom - (bottom - top) * Math.min(99, (y - ticks[0]) / (ticks.at(-1) - ticks[0]));
  const lineOf = ({ name, colour, points }) => {
    const [x, y] = points.at(-1);
    return svg("g", spotlight === null || spotlight === name ? {} : { class: "faded" },
      svg("polyline", { stroke: colour, points: points.map((p) => `${xOf(p[0])},${yOf(p[1])}`).join(" ") }),
      svg("circle", { fill: colour, cx: xOf(x), cy: yOf(y), r: 2.8 }));
  };
  const frame = { y: top - 4, width, height: bottom - top + 8 }; // Clips the curves.
  chart.plot.replaceChildren(
    ...ticks.flatMap((value, i) => [
      svg("path", { class: "grid", d: `M${left} ${Math.round(yOf(value)) + 0.5}H${right}` }),
      svg("text", { x: left - 8, y: yOf(value) + 4, "text-anchor": "end" }, labels[i])]),
    ...timeTicks(from, to, (right - left) / 64).filter((x) => xOf(x) < width - 20).map((x) =>
      svg("text", { x: xOf(x), y: height - 5, "text-anchor": "middle" }, duration(x - from))),
    svg("clipPath", { id: `${chart.field}-clip` }, svg("rect", frame)),
    svg("g", { "clip-path": `url(#${chart.field}-clip)` }, ...curves.map(lineOf)));
  chart.latest.textContent = latestOf(chart, curves);

  const x = chart.pointer;
  chart.tip.hidden = !(x >= left && x <= right);
  if (chart.tip.hidden) return;
  chart.plot.append(svg("path", { class: "cursor", d: `M${x} ${top}V${bottom}` }));
  chart.tip.style.cssText = x < width / 2 ? `left: ${x + 26}px` : `right: ${width - x + 26}px`;
  drawTip(chart, curves, from + ((to - from) * (x - left)) / (right - left), from);
}

function drawCharts() {
  if (!data) return;
  const curvesOf = CHARTS.map(({ field }) => data.traces
    .map((trace, i) => ({ name: trace.name, colour: COLOURS[i], points: trace[field] }))
    .filter(({ points }) => points.length));
  const from = Math.min(...curvesOf.flat().map(({ points }) => points[0][0]));
  CHARTS.forEach((chart, i) => (chart.figure.hidden = !curvesOf[i].length));
  CHARTS.forEach((chart, i) => curvesOf[i].length && drawChart(chart, curvesOf[i], from, Math.max(data.now, from + 5)));
}

function highlight(name) {
  spotlight = name;
  drawCharts();
}

function addChart(chart) {
  chart.latest = html("span", {});
  chart.plot = svg("svg", { role: "img", "aria-label": `${chart.title} of each node over time` });
  chart.tip = html("div", { class: "card tip", hidden: "" });
  chart.figure = html("figure", { class: "card", id: chart.field, hidden: "" },
    html("figcaption", {}, chart.title, chart.latest), chart.plot, chart.tip);
  const point = (x) => {
    chart.pointer = x;
    drawCharts();
  };
  chart.figure.onpointermove = (event) => point(event.clientX - chart.plot.getBoundingClientRect().left);
  chart.figure.onpointerleave = () => point(NaN);
  byId("charts").append(chart.figure);
}

// Polling. The last figures stay when the node has gone.

function showLink(state, text) {
  byId("link").className = `state ${state}`;
  if (byId("link").textContent !== text) byId("link").textContent = text;
}

async function refresh() {
  try {
    data = await (await fetch("page.json", { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
  } catch {
    if (data?.status.progress > 0.99) return showLink("left", "the job has ended");
    return showLink("lost", "the node has ended, or is out of reach");
  }
  showLink("live", "live");
  drawSummary();
  drawMembers();
  drawCharts();
}

async function poll() {
  try {
    if (!data || !document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

CHARTS.forEach(addChart);
byId("members").onpointerleave = () => highlight(null);
addEventListener("resize", drawCharts);
poll();
