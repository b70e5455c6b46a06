// The banner above TensorBoard's tabs. Its links lead into the Runs tab, so they leave the filters
// of the other tabs alone.

globalThis.chainerTb.showBanner = (() => {
  const { element, link, linksOf, stored } = globalThis.chainerTb;
  const HIDDEN = "chainer_tb.hidden";
  const banner = element("div", { id: "chainer-tb-banner", role: "status" });
  const ungrouped = { group: "" };
  const everything = { filter: "", ...ungrouped };
  let shown;

  const line = (text, ...more) => element("p", {}, element("span", { title: text }, text), ...more);

  // All that there is to say. Each item has an id, under which the user can hide it.
  function itemsOf(summary) {
    if (!summary) {
      const text = "The server does not answer, so this page is not current.";
      return [{ id: "server", lines: [line(text)] }];
    }
    const { runs, root, troubles = [], troubleIds = [], profiled = [] } = summary;
    if (runs === 0) return [{ id: "empty", lines: [line(`There are no runs in ${root} yet.`)] }];
    const described = troubles.map((row) => ({
      id: row.id,
      advice: row.advice,
      lines: [line(`${row.name}: ${row.trouble}`, ...linksOf(row, ungrouped))],
    }));
    const profiles = profiled.map((name) => {
      const page = link("Where its time goes", { page: "profile/links", of: name, ...ungrouped });
      const text = element("i", {}, `${name} has a profile.`);
      return { id: `profile ${name}`, lines: [element("p", {}, text, page)] };
    });
    const others = troubleIds.slice(troubles.length).map((id) => ({ id, lines: [] }));
    const text = `TensorBoard's own tabs lack ${summary.missing} of the ${runs} runs.`;
    const lacking = { id: "missing", lines: [line(text, link("all runs", everything))] };
    const missing = summary.missing && !summary.isStarting ? [lacking] : [];
    return [...described, ...others, ...missing, ...profiles];
  }

  function linesOf(items) {
    const advised = new Set();
    const lines = items.flatMap(({ lines, advice }) => {
      const isNew = advice && !advised.has(advice) && advised.add(advice);
      return isNew ? [...lines, element("p", { className: "advice" }, advice)] : lines;
    });
    const more = items.filter((item) => !item.lines.length).length;
    const text = more > 1 ? `${more} more runs are in trouble.` : "1 more run is in trouble.";
    return more ? [...lines, line(text, link("all runs", everything))] : lines;
  }

  // `summary` is null if the server does not answer.
  return function show(summary) {
    if (!banner.isConnected) document.body.prepend(banner);
    const all = itemsOf(summary);
    const ids = all.map((item) => item.id);
    let hidden = stored(sessionStorage, HIDDEN, []);
    // What has gone is news again if it comes back. A server that is starting knows too little.
    if (summary && !summary.isStarting) hidden = hidden.filter((id) => ids.includes(id));
    sessionStorage.setItem(HIDDEN, JSON.stringify(hidden));
    const items = all.filter((item) => !hidden.includes(item.id));
    const lines = linesOf(items);
    const content = JSON.stringify([ids, lines.map((each) => each.textContent)]);
    banner.hidden = !lines.length;
    if (content === shown) return;
    shown = content;
    const hide = () => {
      sessionStorage.setItem(HIDDEN, JSON.stringify([...hidden, ...ids]));
      show(summary);
    };
    banner.className = items.some((item) => typeof item.id === "number") ? "trouble" : "";
    banner.replaceChildren(element("button", { onclick: hide }, "Hide"), ...lines);
  };
})();
