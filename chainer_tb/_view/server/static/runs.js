// The Runs tab. TensorBoard loads it into a frame. The user's choices are kept only in the URL.

import "./shared.js";
import { drawChart } from "./chart.js";
import { filtered } from "./filter.js";
import { Grid } from "./grid.js";

const { PAGES, board, chartsOf, element, link, urlWith } = globalThis.chainerTb;
const POLL_MS = 5000;
// Until the user ticks some, the chart shows this many of the best settings.
const BEST_SETTINGS = 6;

let choices = globalThis.chainerTb.choices();
// The last answer of the server for each part of the tab.
const answers = { table: null, chart: null, page: null };
const texts = {};
const requests = {};

const select = (id, onchange) => element("select", { id, onchange });
const controls = {
  by: select("metric", () => choose({ by: controls.by.value, direction: "", sort: "", key: "" })),
  direction: select("direction", () => choose({ direction: controls.direction.value, sort: "" })),
  group: select("group", () => choose({ group: controls.group.value, ticked: [], page: "" })),
  key: select("key", () => choose({ key: controls.key.value })),
  scale: select("scale", () => choose({ scale: controls.scale.value })),
  filter: element("input", { id: "filter", type: "search", placeholder: "finished lr<0.01" }),
};
const title = element("p", { id: "title" }, "Reading the runs...");
const verdict = element("p", { id: "verdict" });
const notes = element("div", { id: "notes", role: "status" });
const grid = new Grid(choose);

const labelled = (text, control) => element("label", {}, text, control);
const [plot, legend] = [element("div", { id: "plot" }), element("ul", { id: "legend" })];
const caption = element("span", {});
const openCharts = element("a", { target: "_blank" }, "Open in TensorBoard's charts");
const chartBar = [labelled("Chart", controls.key), labelled("Scale", controls.scale), openCharts];
const chart = element(
  "section",
  { id: "chart", hidden: true },
  element("header", {}, ...chartBar, link("Untick all", { ticked: [] }), caption),
  element("div", {}, plot, legend),
);
const [pageTitle, pageBody] = [element("b", {}), element("article", { tabIndex: 0 })];
const pageBar = element("header", {}, pageTitle, link("Close", { page: "", of: "" }));
const page = element("section", { id: "page", hidden: true }, pageBar, pageBody);

function choose(changes) {
  board.history.replaceState(board.history.state, "", urlWith(changes));
  followUrl();
}

function followUrl() {
  const before = choices;
  choices = globalThis.chainerTb.choices();
  if (JSON.stringify(before) === JSON.stringify(choices)) return;
  draw();
  load(false);
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// `named` are the options that have a label. The chosen value is always among the options.
function setOptions(name, named, values = []) {
  const others = [...new Set([...values, choices[name]])].filter((each) => !named.has(each));
  const options = [...named, ...others.map((each) => [each, each])];
  if (controls[name].dataset.options !== JSON.stringify(options)) {
    controls[name].dataset.options = JSON.stringify(options);
    controls[name].replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  }
  if (controls[name].value !== choices[name]) controls[name].value = choices[name];
}

function draw() {
  const { table } = answers;
  const labels = (byValue) => new Map(Object.entries(byValue));
  setOptions("by", labels({ "": "Automatic" }), table?.keys);
  setOptions("direction", labels({ "": "By its name", min: "Lowest", max: "Highest" }));
  setOptions("group", labels({ "": "No", "*": "By setting" }), table?.hparams);
  setOptions("scale", labels({ "": "Automatic", linear: "Linear", log: "Logarithmic" }));
  const automatic = choices.key ? "Automatic" : (answers.chart?.key ?? "");
  setOptions("key", labels({ "": automatic }), answers.chart?.keys);
  if (controls.filter.value !== choices.filter) controls.filter.value = choices.filter;
  if (!table) return;
  const { rows, problems } = filtered(table, choices.filter);
  grid.draw(table, rows, choices);
  const count = `${rows.length} of ${table.rows.length} ${table.verdict ? "settings" : "runs"}`;
  setText(title, table.rows.length ? `${table.title}. ${count}.` : "There are no runs yet.");
  setText(verdict, table.verdict);
  setText(notes, [...problems, ...table.notes].join("\n"));
  page.hidden = !pagedRun();
  setText(pageTitle, `${choices.of}: ${PAGES[choices.page]}`);
  chart.hidden = !page.hidden || !charted().length;
}

const pagedRun = () =>
  answers.table.rows.find((row) => row.name === choices.of)?.pages[choices.page];

function charted() {
  const { rows, verdict } = answers.table;
  const ticked = new Set(choices.ticked);
  const chosen = rows.filter((row) => ticked.has(row.name));
  return verdict && !chosen.length ? rows.slice(0, BEST_SETTINGS) : chosen;
}

function showChart() {
  if (chart.hidden || !answers.chart) return;
  const { lines, of, pins } = answers.chart;
  const remarks = [
    lines.length < of && `It shows the best ${lines.length} of the ${of} that are ticked.`,
    answers.table.verdict && "Mean ± standard deviation. Dotted where some runs have no value.",
  ];
  setText(caption, remarks.filter(Boolean).join(" "));
  const runs = charted().flatMap((row) => row.runs);
  const runCount = answers.table.rows.reduce((sum, row) => sum + row.runs.length, 0);
  openCharts.hidden = !runs.length;
  openCharts.href = chartsOf(runs, pins, runCount);
  drawChart(plot, legend, answers.chart, choices.scale);
}

// Asks for one part, unless that was just asked. Returns whether the answer is new.
async function ask(part, isRefresh, route, query, body) {
  const url = `${route}?${new URLSearchParams(query)}`;
  const request = `${url} ${body}`;
  if (!isRefresh && request === requests[part]) return false;
  requests[part] = request;
  const text = await (await fetch(url, body && { method: "POST", body })).text();
  if (request !== requests[part] || text === texts[part]) return false;
  [answers[part], texts[part]] = [JSON.parse(text), text];
  draw();
  return true;
}

async function load(isRefresh) {
  const { by, direction, group, key } = choices;
  try {
    await ask("table", isRefresh, "table", { by, direction, group });
    if (!page.hidden) {
      const query = { run: pagedRun(), tag: choices.page };
      const isNew = await ask("page", isRefresh, "../text/text", query);
      // TensorBoard has sanitised this, as for its own Text tab.
      if (isNew) pageBody.innerHTML = answers.page.at(-1).text;
    } else if (!chart.hidden) {
      const names = new URLSearchParams(charted().map((row) => ["name", row.name]));
      const isNew = await ask("chart", isRefresh, "chart", { by, direction, group, key }, names);
      if (isNew || !isRefresh) showChart();
    }
  } catch {
    // The banner says so if the server does not answer.
  }
}

async function poll() {
  // TensorBoard keeps the frame while another tab is open.
  const isVisible = !document.hidden && getComputedStyle(frameElement).visibility !== "hidden";
  if (isVisible) await load(true);
  setTimeout(poll, isVisible ? POLL_MS : 500);
}

function followTheme() {
  const outer = board.document.body;
  const copy = () =>
    document.body.classList.toggle("dark-mode", outer.classList.contains("dark-mode"));
  new MutationObserver(copy).observe(outer, { attributeFilter: ["class"] });
  copy();
}

export function render() {
  document.head.append(element("link", { rel: "stylesheet", href: "runs.css" }));
  document.body.id = "chainer-tb-runs";
  const { by, direction, group, filter } = controls;
  const bar = [labelled("Metric", by), labelled("Best", direction), labelled("Group", group)];
  document.body.append(
    element("header", {}, ...bar, labelled("Filter", filter), title),
    verdict,
    notes,
    element("main", {}, grid.element),
    chart,
    page,
  );
  filter.oninput = () => choose({ filter: filter.value });
  board.addEventListener("hashchange", followUrl);
  new ResizeObserver(showChart).observe(plot);
  followTheme();
  draw();
  poll();
}
