// Runs in TensorBoard's page, before TensorBoard does. It sets the defaults, pins the curves, and
// keeps the page current, also after the server restarts.

(() => {
  const { MAX_RUNS, element, pinnedCards, showBanner, stored, urlWith } = globalThis.chainerTb;
  const { followProjector, keepTicks } = globalThis.chainerTb;
  const POLL_MS = 3000;
  const SETTINGS = "_tb_global_settings";
  const opened = JSON.parse(document.currentScript.dataset.summary);
  const isReloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
  const tabOf = (url) => url.hash.slice(1).split("&")[0];
  const given = new URL(location);
  const hasOwnPins = !isReloaded && given.searchParams.has("pinnedCards");
  // The server leaves the runs out of `opened` if they are slow to read.
  let knowsRuns = opened.runs !== undefined;
  let isInUse = false;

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
    const all = [...JSON.parse(pinnedCards(wanted.filter(isKept))), ...theirs];
    if (all.length) url.searchParams.set("pinnedCards", JSON.stringify(all));
    sessionStorage.setItem("chainer_tb.pins", JSON.stringify(wanted));
    return url;
  }

  function openFirstPage() {
    const url = new URL(location);
    if (!tabOf(url)) url.hash = opened.runs > MAX_RUNS ? "runs" : "timeseries";
    if (!isReloaded) {
      const pins = opened.pins ?? [];
      sessionStorage.setItem("chainer_tb.pins", JSON.stringify(hasOwnPins ? pins : []));
      if (!hasOwnPins) addPins(url, pins);
    }
    history.replaceState(null, "", addSmoothing(url));
  }

  // Makes those choices of `openFirstPage` that needed the runs.
  function correctFirstPage(summary) {
    knowsRuns = true;
    if (hasOwnPins) sessionStorage.setItem("chainer_tb.pins", JSON.stringify(summary.pins));
    if (!tabOf(given) && !isInUse && summary.runs > MAX_RUNS) {
      history.replaceState(null, "", urlWith({}));
      location.reload(); // A TensorBoard that is still starting would miss a change of the hash.
    }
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
    if (tabOf(location) === "runs") return; // It keeps itself current, and a reload would upset it.
    const pins = await newPins(summary.pins);
    if (pins) {
      history.replaceState(null, "", addPins(new URL(location), pins));
      location.reload();
    } else if (summary.version !== opened.version) {
      location.reload(); // TensorBoard's own reload keeps the points of a tag that has gone.
    } else if (tabOf(location) === "projector") {
      await followProjector();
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
        if (!knowsRuns) correctFirstPage(summary);
        await follow(summary);
      }
    } catch {
      if (++failures > 3) showBanner(null); // A restart takes a few seconds.
    }
    setTimeout(poll, POLL_MS, failures);
  }

  document.addEventListener("DOMContentLoaded", () => {
    document.head.append(element("link", { rel: "stylesheet", href: "data/plugin/runs/runs.css" }));
    showBanner(opened);
    keepTicks(isReloaded);
    setTimeout(poll, POLL_MS, 0);
  });
  window.addEventListener("hashchange", rememberSmoothing);
  for (const event of ["pointerdown", "keydown"]) {
    window.addEventListener(event, () => (isInUse = true), { capture: true, once: true });
  }
  setDefaults();
  openFirstPage();
})();
