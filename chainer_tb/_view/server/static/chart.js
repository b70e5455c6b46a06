// The chart of the Runs tab: a line for each run, or a mean and a band for each setting.

const { element } = globalThis.chainerTb;
// Okabe and Ito's colours, as in the exported figure. Further lines repeat them with dashes.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const DASHES = ["", "8 3", "8 3 2 3", "14 4"];
const [LEFT, RIGHT, TOP, BOTTOM] = [64, 16, 8, 24];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function short(value) {
  const rounded = Number(value.toPrecision(6));
  return Math.abs(rounded) >= 1e7 ? rounded.toExponential() : String(rounded);
}

// Maps `values` onto the pixels between `from` and `to`, and chooses round numbers to label.
function axis(values, [from, to], { isLog = false, leastGap = 0 }) {
  const all = values.map(isLog ? Math.log10 : Number).filter(Number.isFinite);
  let low = all.reduce((a, b) => Math.min(a, b), all[0] ?? 0);
  let high = all.reduce((a, b) => Math.max(a, b), low);
  const margin = low === high ? Math.abs(low) / 2 || 1 : 0;
  [low, high] = [low - margin, high + margin];
  const rough = (high - low) / Math.max(2, Math.abs(to - from) / 70);
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = [1, 2, 5, 10].map((n) => n * power).find((each) => each >= rough * 0.7);
  const gap = Math.max(round, isLog && high - low > 2 ? 1 : leastGap);
  const first = Math.ceil(low / gap);
  const length = Math.min(40, Math.floor(high / gap) - first + 1);
  const ticks = Array.from({ length }, (_, n) => (first + n) * gap);
  return {
    ticks: isLog ? ticks.map((each) => Number((10 ** each).toPrecision(3))) : ticks,
    at: (value) =>
      from + (((isLog ? Math.log10(value) : value) - low) / (high - low)) * (to - from),
  };
}

// The runs of neighbouring indices at which `holds` is true.
function stretches(line, holds) {
  const found = [[]];
  line.steps.forEach((_, n) => (holds(n) ? found.at(-1).push(n) : found.push([])));
  return found.filter((each) => each.length);
}

function drawLine(line, style, x, y, floor) {
  const { steps, mean, std, isPartial } = line;
  const point = (n, value) => `${x.at(steps[n])},${value > floor ? y.at(value) : 1e4}`;
  const isThere = (n) => mean[n] !== null && mean[n] > floor;
  const path = (holds) =>
    stretches(line, holds).map((all) => `M${all.map((n) => point(n, mean[n])).join(" ")}h0`);
  const bands = stretches(line, (n) => isThere(n) && std[n] !== null).map((all) => {
    const edge = (sign) => all.map((n) => point(n, mean[n] + sign * std[n]));
    const points = [...edge(1), ...edge(-1).reverse()].join(" ");
    return shape("polygon", { points, fill: style.stroke, class: "band" });
  });
  const whole = path((n) => isThere(n) && !isPartial[n]).join("");
  const dots = stretches(line, isThere).filter((all) => all.length === 1);
  return shape(
    "g",
    { class: "line" },
    shape("title", {}, line.name),
    ...bands,
    shape("path", { d: path(isThere).join(""), ...style, "stroke-dasharray": "1 4" }),
    shape("path", { d: whole, ...style }),
    ...dots.map(([n]) => shape("path", { d: `M${point(n, mean[n])}h0`, ...style, class: "dot" })),
  );
}

// What the legend says of a line: its point nearest to `step`.
function readout({ steps, mean, std }, step) {
  if (!steps.length) return "no points";
  const distance = (n) => Math.abs(steps[n] - step);
  const n = steps.reduce((best, _, each) => (distance(each) < distance(best) ? each : best), 0);
  const spread = std[n] === null ? "" : ` ± ${short(std[n])}`;
  return `${mean[n] === null ? "not finite" : short(mean[n])}${spread} at step ${steps[n]}`;
}

// `scale` is "log", "linear", or empty to go by the values.
export function drawChart(plot, legend, { key, lines }, scale) {
  const [width, height] = [plot.clientWidth, plot.clientHeight];
  const means = lines.flatMap((line) => line.mean ?? []).filter((value) => value !== null);
  const least = means.reduce((a, b) => Math.min(a, b), Infinity);
  const isLog = scale ? scale === "log" : least > 0 && means.some((value) => value > 1000 * least);
  const edges = lines.flatMap(({ mean, std }) =>
    (std ?? []).flatMap((each, n) => (each === null ? [] : [mean[n] - each, mean[n] + each])),
  );
  const steps = lines.flatMap((line) => line.steps);
  const x = axis(steps, [LEFT, width - RIGHT], { leastGap: 1 });
  const y = axis([...means, ...edges], [height - BOTTOM, TOP], { isLog });
  const styles = lines.map((_, n) => ({
    stroke: COLOURS[n % COLOURS.length],
    "stroke-dasharray": DASHES[Math.floor(n / COLOURS.length) % DASHES.length],
  }));
  const rules = y.ticks.flatMap((value) => [
    shape("path", { d: `M${LEFT},${y.at(value)}H${width - RIGHT}`, class: "rule" }),
    shape("text", { x: LEFT - 6, y: y.at(value) + 4, "text-anchor": "end" }, short(value)),
  ]);
  const labels = x.ticks.map((step) =>
    shape("text", { x: x.at(step), y: height - 6, "text-anchor": "middle" }, String(step)),
  );
  const drawn = lines.map((line, n) => drawLine(line, styles[n], x, y, isLog ? 0 : -Infinity));
  const values = lines.map(() => element("output", { ariaLive: "off" }));
  const lastStep = steps.reduce((a, b) => Math.max(a, b), 0);
  const read = (step) => lines.forEach((line, n) => (values[n].value = readout(line, step)));
  const name = { role: "img", "aria-label": `${key} against the step` };
  const svg = shape("svg", { width, height, ...name }, ...rules, ...labels, ...drawn.reverse());
  svg.onpointermove = ({ offsetX }) => read((offsetX - x.at(0)) / (x.at(1) - x.at(0)));
  svg.onpointerleave = () => read(lastStep);
  read(lastStep);
  plot.replaceChildren(svg);
  legend.replaceChildren(
    ...lines.map((line, n) => {
      const stroke = shape("path", { d: "M0,4h24", ...styles[n] });
      const sample = shape("svg", { width: 24, height: 8 }, stroke);
      return element("li", {}, sample, element("bdi", {}, line.name), values[n]);
    }),
  );
}
