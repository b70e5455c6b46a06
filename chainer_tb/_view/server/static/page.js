// Runs in TensorBoard's page, before TensorBoard does. It sets the defaults, pins the curves, shows
// the runs that are in trouble, and brings the page back after the server restarts.

(() => {
  const links = globalThis.chainerTbLinks;
  const POLL_MS = 3000;
  const SETTINGS = "_tb_global_settings";
  const opened = JSON.parse(document.currentScript.dataset.summary);
  const stored = (storage, key, otherwise) => JSON.parse(storage.getItem(key)) ?? otherwise;
  const tabOf = (url) => url.hash.slice(1).split("&")[0];

  function setDefaults() {
    const settings = stored(localStorage, SETTINGS, {});
    // A plain TensorBoard on this port may have stored its defaults, so the first visit sets these.
    if (!localStorage.getItem("chainer_tb.visited")) {
      localStorage.setItem("chainer_tb.visited", "true");
      localStorage.setItem("_ignoreYOutliers", "false");
      settings.autoReload = true;
    }
    const ours = { autoReloadPeriodInMs: 30000, ignoreOutliers: false, scalarSmoothing: 0 };
    localStorage.setItem(SETTINGS, JSON.stringify({ ...ours, ...settings }));
  }

  // Scalars and Custom Scalars keep their smoothing only in the URL, and leave 0.6 out of it.
  const smoothingOf = (url) => new URLSearchParams(url.hash).get("_smoothingWeight");

  function addSmoothing(url) {
    const weight = localStorage.getItem("chainer_tb.smoothing") ?? "0";
    if (smoothingOf(url) === null) url.hash += `&_smoothingWeight=${weight}`;
    return url;
  }

  function rememberSmoothing(event) {
    const [before, after] = [new URL(event.oldURL), new URL(event.newURL)];
    const others = (url) => url.hash.replace(/&_smoothingWeight=[^&]*/, "");
    if (others(before) === others(after)) {
      localStorage.setItem("chainer_tb.smoothing", smoothingOf(after) ?? "0.6");
    } else if (smoothingOf(after) === null && smoothingOf(before) !== null) {
      location.replace(addSmoothing(after)); // A link has led here.
    }
  }

  // Puts `wanted` in place of the pins that we chose before. The user's changes to those stay.
  function addPins(url, wanted) {
    const ours = stored(sessionStorage, "chainer_tb.pins", []);
    const cards = JSON.parse(url.searchParams.get("pinnedCards") ?? "[]");
    const isKept = (tag) => !ours.includes(tag) || cards.some((card) => card.tag === tag);
    const theirs = cards.filter((card) => ![...ours, ...wanted].includes(card.tag));
    const all = [...JSON.parse(links.pinnedCards(wanted.filter(isKept))), ...theirs];
    if (all.length) url.searchParams.set("pinnedCards", JSON.stringify(all));
    sessionStorage.setItem("chainer_tb.pins", JSON.stringify(wanted));
    return url;
  }

  function openFirstPage() {
    const url = new URL(location);
    if (!tabOf(url)) url.hash = opened.runs > links.MAX_RUNS ? "runs" : "timeseries";
    if (performance.getEntriesByType("navigation")[0]?.type !== "reload") {
      const hasPins = url.searchParams.has("pinnedCards");
      sessionStorage.setItem("chainer_tb.pins", JSON.stringify(hasPins ? (opened.pins ?? []) : []));
      if (!hasPins) addPins(url, opened.pins ?? []);
    }
    history.replaceState(null, "", addSmoothing(url));
  }

  const banner = document.createElement("div");
  let shown, hidden;

  function line(...parts) {
    const element = document.createElement("p");
    element.append(...parts);
    return element;
  }

  function span(text) {
    const element = document.createElement("span");
    element.textContent = element.title = text;
    return element;
  }

  // `summary` is null if the server does not answer.
  function showBanner(summary) {
    const { runs, troubles = [], troubled = 0, pins, root } = summary ?? {};
    const lines = troubles.map((row) =>
      line(span(`${row.name}: ${row.trouble}`), ...links.of(row, pins, runs)),
    );
    if (troubled > troubles.length) {
      const more = `${troubled - troubles.length} more runs are in trouble.`;
      lines.push(line(span(more), links.link("all runs", "#runs")));
    }
    if (runs === 0) lines.push(line(span(`There are no runs in ${root} yet.`)));
    if (!summary) lines.push(line(span("The server does not answer, so this page is not current.")));
    const content = lines.map((each) => each.innerHTML).join();
    // A stalled run's line changes as time passes, which is no reason to show it again.
    const gist = JSON.stringify([troubled, troubles.map((row) => row.name).sort(), lines.length]);
    banner.hidden = !lines.length || gist === hidden;
    if (content === shown) return;
    shown = content;
    const hide = document.createElement("button");
    hide.textContent = "Hide";
    hide.onclick = () => ([hidden, banner.hidden] = [gist, true]);
    banner.className = troubled ? "trouble" : "";
    banner.replaceChildren(hide, ...lines);
  }

  // The pins to change to, or null. A new one waits until TensorBoard has loaded its curve, since
  // TensorBoard would otherwise put it last.
  async function newPins(wanted) {
    const ours = stored(sessionStorage, "chainer_tb.pins", []);
    const differs = (pins) => JSON.stringify(pins) !== JSON.stringify(ours);
    if (!differs(wanted) || tabOf(location) !== "timeseries") return null;
    const { scalars } = await (await fetch("data/plugin/timeseries/tags")).json();
    const known = new Set([...ours, ...Object.values(scalars.runTagInfo).flat()]);
    const ready = wanted.filter((tag) => known.has(tag));
    return differs(ready) ? ready : null;
  }

  async function follow(summary) {
    if (!stored(localStorage, SETTINGS, {}).autoReload) return;
    const pins = await newPins(summary.pins);
    if (pins) {
      history.replaceState(null, "", addPins(new URL(location), pins));
      location.reload();
    } else if (summary.version !== opened.version) {
      location.reload(); // TensorBoard's own reload keeps the points of a tag that has gone.
    } else if (summary.isStarting) {
      document.querySelector("app-header-reload button")?.click();
    }
  }

  async function poll(failures) {
    try {
      if (!document.hidden) {
        const summary = await (await fetch("data/plugin/runs/summary")).json();
        failures = 0;
        showBanner(summary);
        await follow(summary);
      }
    } catch {
      if (++failures > 3) showBanner(null); // A restart takes a few seconds.
    }
    setTimeout(poll, POLL_MS, failures);
  }

  document.addEventListener("DOMContentLoaded", () => {
    const styles = document.createElement("link");
    Object.assign(styles, { rel: "stylesheet", href: "data/plugin/runs/runs.css" });
    document.head.append(styles);
    Object.assign(banner, { id: "chainer-tb-banner", role: "status" });
    document.body.prepend(banner);
    showBanner(opened);
    setTimeout(poll, POLL_MS, 0);
  });
  window.addEventListener("hashchange", rememberSmoothing);
  setDefaults();
  openFirstPage();
})();
