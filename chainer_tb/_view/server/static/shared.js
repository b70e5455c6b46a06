// Links into TensorBoard's own tabs. The banner and the Runs tab both use them.

globalThis.chainerTbLinks = (() => {
  const LABELS = {
    "chainer_tb/crash": "crash",
    "chainer_tb/non_finite": "NaN",
    "profile/links": "profile",
  };
  // With more runs than this, Time Series starts with every run unchecked.
  const MAX_RUNS = 500;

  const exactly = (names) =>
    `^(${names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})$`;
  const query = (fields) =>
    Object.entries(fields)
      .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
      .join("&");
  const pinnedCards = (tags) => JSON.stringify(tags.map((tag) => ({ plugin: "scalars", tag })));

  // Returns an <a> for the curves of a row, and one for each of its pages.
  function of(row, pins, runCount) {
    if (!row.runs.length) return [];
    const runs = exactly(row.runs);
    const curves =
      runCount > MAX_RUNS
        ? `#scalars&${query({ regexInput: runs, tagFilter: exactly(pins) })}`
        : `?${query({ runFilter: runs, pinnedCards: pinnedCards(pins) })}#timeseries`;
    const pages = row.pages.map((tag) => [
      LABELS[tag],
      `#text&${query({ regexInput: runs, tagFilter: exactly([tag]) })}`,
    ]);
    return [["curves", curves], ...pages].map(([label, place]) => link(label, place));
  }

  function link(label, place) {
    const element = document.createElement("a");
    element.textContent = label;
    element.href = window.top.location.pathname + place;
    element.target = "_top";
    return element;
  }

  return { MAX_RUNS, link, of, pinnedCards };
})();
