// The Runs tab. TensorBoard loads it into an iframe. Text enters the page only as text nodes.

import "./shared.js";

const POLL_MS = 5000;
const natural = new Intl.Collator("en", { numeric: true });

// The user's choices last while the browser's tab does, so they survive a reload.
const choices = JSON.parse(sessionStorage.getItem("chainer_tb.runs")) ?? {
  by: "",
  direction: "",
  filter: "",
  column: null,
  sign: 1,
};
let table, received;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const option = (value, text) => element("option", { value }, text);
const metric = element("select", { id: "metric" });
const direction = element(
  "select",
  { id: "direction" },
  option("", "By its name"),
  option("min", "Lowest"),
  option("max", "Highest"),
);
const filter = element("input", { id: "filter", type: "search" });
const title = element("p", { id: "title" }, "Reading the runs...");
const notes = element("div", { id: "notes" });
const grid = element("table", {});

function choose(changes) {
  sessionStorage.setItem("chainer_tb.runs", JSON.stringify(Object.assign(choices, changes)));
}

// Numbers come before text. NaN and empty cells come last, in either direction.
function compareCells([textA, a], [textB, b]) {
  if (a === null || b === null) return (a === null) - (b === null) || !textA - !textB;
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return choices.sign * (typeof a === "number" ? Math.sign(a - b) : natural.compare(a, b));
}

function heading(name) {
  const isSorted = name === choices.column;
  const sort = () => {
    // A third click goes back to best first.
    const column = isSorted && choices.sign < 0 ? null : name;
    choose({ column, sign: isSorted ? -1 : 1 });
    draw();
  };
  const cell = element("th", {}, element("button", { onclick: sort }, name));
  if (isSorted) cell.setAttribute("aria-sort", choices.sign > 0 ? "ascending" : "descending");
  return cell;
}

function drawRow(row) {
  const cells = row.cells.map(([text, key], index) => {
    const kind = typeof key === "string" ? "text" : "number";
    const className = `${kind} ${table.columns[index] === "snapshot" ? "path" : ""}`;
    return element("td", { className, title: index ? text : row.path }, element("bdi", {}, text));
  });
  const links = globalThis.chainerTbLinks.of(row, table.pins, table.rows.length);
  cells.splice(1, 0, element("td", { className: "links" }, ...links));
  return element("tr", { className: row.trouble ? "trouble" : "" }, ...cells);
}

function draw() {
  if (!table) return;
  const words = choices.filter.toLowerCase().split(/\s+/);
  const rows = table.rows.filter((row) => words.every((word) => row.text.includes(word)));
  const index = table.columns.indexOf(choices.column);
  if (index >= 0) rows.sort((a, b) => compareCells(a.cells[index], b.cells[index]));
  const headings = table.columns.map(heading);
  headings.splice(1, 0, element("th", {}));
  grid.replaceChildren(
    element("thead", {}, element("tr", {}, ...headings)),
    element("tbody", {}, ...rows.map((row) => (row.element ??= drawRow(row)))),
  );
  const count = `${rows.length} of ${table.rows.length} runs`;
  title.textContent = table.rows.length ? `${table.title}. ${count}.` : "There are no runs yet.";
}

async function load() {
  const wanted = () => String(new URLSearchParams({ by: choices.by, direction: choices.direction }));
  const asked = wanted();
  const text = await (await fetch(`table?${asked}`)).text();
  if (text === received || asked !== wanted()) return;
  const keys = JSON.stringify(table?.keys);
  [table, received] = [JSON.parse(text), text];
  for (const row of table.rows) {
    // A filter need not match the folders that all snapshots are in.
    const cells = row.cells.filter((_, index) => table.columns[index] !== "snapshot");
    row.text = cells.map(([shown]) => shown.toLowerCase()).join("\n");
  }
  if (keys !== JSON.stringify(table.keys)) {
    const all = [...new Set([...table.keys, choices.by].filter(Boolean))];
    metric.replaceChildren(option("", "Automatic"), ...all.map((key) => option(key, key)));
    metric.value = choices.by;
  }
  notes.replaceChildren(...table.notes.map((note) => element("p", {}, note)));
  draw();
}

async function poll() {
  // TensorBoard keeps the iframe while another tab is open.
  const isVisible = !document.hidden && getComputedStyle(frameElement).visibility !== "hidden";
  // The banner says so if the server does not answer.
  if (isVisible) await load().catch(() => {});
  setTimeout(poll, isVisible ? POLL_MS : 500);
}

function followTheme() {
  const outer = parent.document.body;
  const copy = () =>
    document.body.classList.toggle("dark-mode", outer.classList.contains("dark-mode"));
  new MutationObserver(copy).observe(outer, { attributeFilter: ["class"] });
  copy();
}

export function render() {
  document.head.append(element("link", { rel: "stylesheet", href: "runs.css" }));
  document.body.id = "chainer-tb-runs";
  const labelled = (text, control) => element("label", {}, text, control);
  const controls = [labelled("Metric", metric), labelled("Best", direction)];
  document.body.append(
    element("header", {}, ...controls, labelled("Filter", filter), title),
    notes,
    element("main", {}, grid),
  );
  [direction.value, filter.value] = [choices.direction, choices.filter];
  metric.onchange = direction.onchange = (event) => {
    if (event.target === metric) direction.value = "";
    choose({ by: metric.value, direction: direction.value, column: null });
    load().then(draw);
  };
  filter.oninput = () => {
    choose({ filter: filter.value });
    draw();
  };
  followTheme();
  poll();
}
