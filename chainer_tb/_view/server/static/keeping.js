// Two things that TensorBoard has no setting for. Both reach into its elements, and do nothing in a
// version where those differ.

(() => {
  const { stored } = globalThis.chainerTb;
  const TICKS = "chainer_tb.ticks";
  // TensorBoard ignores a click that has no count.
  const CLICK = { bubbles: true, cancelable: true, detail: 1 };

  // Time Series forgets which runs are ticked when the page is loaded again.
  function keepTicks(isReloaded) {
    const ticks = new Map(isReloaded ? stored(sessionStorage, TICKS, []) : []);
    const restored = new Set();

    function visit() {
      for (const row of document.querySelectorAll("metrics-dashboard runs-table [data-id]")) {
        const [id, box] = [row.dataset.id, row.querySelector("input[type=checkbox]")];
        if (!box) continue;
        if (restored.has(id) || !ticks.has(id)) ticks.set(id, box.checked);
        else if (ticks.get(id) !== box.checked) box.dispatchEvent(new MouseEvent("click", CLICK));
        restored.add(id);
      }
    }

    setInterval(visit, 500); // The rows come and go, with the runs and with the tab.
    window.addEventListener("pagehide", () => {
      visit();
      sessionStorage.setItem(TICKS, JSON.stringify([...ticks]));
    });
  }

  // Looks inside frames and shadow roots too.
  function find(root, tag) {
    for (const each of root?.querySelectorAll("*") ?? []) {
      if (each.localName === tag) return each;
      const found = find(each.shadowRoot ?? each.contentDocument, tag);
      if (found) return found;
    }
  }

  // The projector lists its runs and steps only once. This adds the new ones, and moves on to the
  // newest step if the user was on the last one and is not running t-SNE or UMAP.
  async function followProjector() {
    const panel = find(document.querySelector("plugins"), "vz-projector-data-panel");
    if (!panel?.projectorConfig) return;
    const get = async (route) => (await fetch(`data/plugin/projector/${route}`)).json();
    const run = panel.selectedRun;
    const [runs, config] = [await get("runs"), await get(`info?run=${encodeURIComponent(run)}`)];
    const newRuns = runs.filter((name) => !panel.runNames.includes(name));
    if (newRuns.length) panel.runNames = [...panel.runNames, ...newRuns];
    const known = panel.projectorConfig.embeddings.map((each) => each.tensorName);
    const added = config.embeddings.filter((each) => !known.includes(each.tensorName));
    if (!added.length || run !== panel.selectedRun) return;
    const names = added.map((each) => ({ name: each.tensorName, shape: each.tensorShape }));
    panel.projectorConfig = config;
    panel.tensorNames = [...panel.tensorNames, ...names];
    const keyOf = (name) => name.replace(/:[0-9]+$/, "");
    const last = (all) => all.filter((name) => keyOf(name) === keyOf(panel.selectedTensor)).pop();
    const isBusy = ["tsne", "umap"].includes(panel.projector.projection?.projectionType);
    if (panel.selectedTensor === last(known) && !isBusy) {
      panel.selectedTensor = last([...known, ...names.map((each) => each.name)]);
    }
  }

  Object.assign(globalThis.chainerTb, { followProjector, keepTicks });
})();
