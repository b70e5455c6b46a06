// What TensorBoard's page and the Runs tab both use. The tab is in a frame of that page, and the
// page may itself be in a notebook's frame. Text enters either only as text nodes.

globalThis.chainerTb = (() => {
  const board = location.pathname.includes("/data/") ? parent : window;
  const PAGES = {
    "chainer_tb/crash": "crash",
    "chainer_tb/learning": "learning",
    "chainer_tb/non_finite": "NaN",
    "profile/links": "profile",
  };
  // With more runs than this, Time Series starts with every run unticked.
  const MAX_RUNS = 500;
  // The user's choices in the Runs tab. They are in the URL, after TensorBoard's own.
  const FIELDS = "by direction group filter sort order ticked key scale page of".split(" ");

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  const stored = (storage, key, otherwise) => JSON.parse(storage.getItem(key)) ?? otherwise;
  const pinnedCards = (tags) => JSON.stringify(tags.map((tag) => ({ plugin: "scalars", tag })));
  const pairs = (fields) =>
    Object.entries(fields).map(([name, value]) => `${name}=${encodeURIComponent(value)}`);

  // Each is a text, which is empty by default. Only `ticked` is a list.
  function choices() {
    const given = new URLSearchParams(board.location.hash);
    const all = Object.fromEntries(FIELDS.map((name) => [name, given.get(`runs.${name}`) ?? ""]));
    return { ...all, ticked: all.ticked.split(",").filter(Boolean).map(unpack) };
  }

  const pack = (name) => name.replaceAll("%", "%25").replaceAll(",", "%2C");
  const unpack = (name) => name.replaceAll("%2C", ",").replaceAll("%25", "%");

  // The URL of the Runs tab after `changes`. What the other tabs keep in the URL stays as it is.
  function urlWith(changes) {
    const all = { ...choices(), ...changes };
    all.ticked = all.ticked.map(pack).join();
    const ours = FIELDS.filter((name) => all[name]).map((name) => [`runs.${name}`, all[name]]);
    const url = new URL(board.location);
    const theirs = url.hash.split("&").filter((part) => /^(?!#|runs\.).+=/.test(part));
    url.hash = ["runs", ...theirs, ...pairs(Object.fromEntries(ours))].join("&");
    return url.href;
  }

  // The URL may change before the link is used, so its target is worked out only then.
  function link(label, changes) {
    const made = element("a", { href: "#runs", target: board === window ? "" : "_parent" }, label);
    made.onclick = made.onpointerdown = made.onfocus = () => void (made.href = urlWith(changes));
    return made;
  }

  // A link to the curves of a row, and one to each of its pages.
  function linksOf({ name, pages, loss }, more = {}) {
    const curves = link("curves", { ticked: [name], key: loss ?? "", page: "", of: "", ...more });
    const toPage = (page) => link(PAGES[page], { page, of: name, ...more });
    return [curves, ...Object.keys(pages).map(toPage)];
  }

  // The URL of TensorBoard's own charts, with only these runs and tags.
  function chartsOf(runs, tags, runCount) {
    const exactly = (names) =>
      `^(${names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})$`;
    const query = (fields) => pairs(fields).join("&");
    const place =
      runCount > MAX_RUNS
        ? `#scalars&${query({ regexInput: exactly(runs), tagFilter: exactly(tags) })}`
        : `?${query({ runFilter: exactly(runs), pinnedCards: pinnedCards(tags) })}#timeseries`;
    return board.location.pathname + place;
  }

  const aboutLinks = { chartsOf, choices, link, linksOf, pinnedCards, urlWith };
  return { MAX_RUNS, PAGES, board, element, stored, ...aboutLinks };
})();
