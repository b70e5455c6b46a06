// The table of the Runs tab. It changes only the elements that differ, so a refresh leaves the
// focus, the selected text and the scroll alone.

const { element, linksOf } = globalThis.chainerTb;
const SCORES = ["best", "last", "mean", "min", "max"];
const MARKS = { tie: "Another has the same score", live: "It has not ended, so this may change" };
const natural = new Intl.Collator("en", { numeric: true });

// Makes `children` those of `parent`. One that is already in its place is not touched.
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// Numbers come before text. NaN and empty cells come last, in either direction.
function compareCells([textA, a], [textB, b], sign) {
  if (a === null || b === null) return (a === null) - (b === null) || !textA - !textB;
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return sign * (typeof a === "number" ? Math.sign(a - b) : natural.compare(a, b));
}

// A notebook's frame and a plain http address both lack navigator.clipboard.
function copy(text, button) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  button.textContent = document.execCommand("copy") ? "copied" : "not copied";
  document.removeEventListener("copy", fill);
  setTimeout(() => (button.textContent = "copy"), 1500);
}

export class Grid {
  #head = element("tr", {});
  #body = element("tbody", {});
  #tickAll = element("input", { type: "checkbox", ariaLabel: "Tick all rows that are shown" });
  // The elements of the last drawing and of this one, by all that they depend on.
  #old = new Map();
  #new = new Map();
  #choose;
  #shown;
  element = element("table", {}, element("thead", {}, this.#head), this.#body);

  // `choose` takes changes to the user's choices.
  constructor(choose) {
    this.#choose = choose;
    this.#tickAll.onchange = () => this.#tick(this.#shown.rows, this.#tickAll.checked);
  }

  draw(table, rows, choices) {
    this.#shown = { table, rows, choices };
    const focused = document.activeElement;
    const [row, label] = [focused.closest("tr"), focused.ariaLabel ?? focused.textContent];
    const [index, sign] = [table.columns.indexOf(choices.sort), choices.order === "down" ? -1 : 1];
    if (index >= 0) rows.sort((a, b) => compareCells(a.cells[index], b.cells[index], sign));
    const ticked = new Set(choices.ticked);
    this.#tickAll.checked = rows.length > 0 && rows.every((each) => ticked.has(each.name));
    arrange(this.#head, this.#headings());
    arrange(this.#body, rows.map((each) => this.#row(each, ticked.has(each.name))));
    [this.#old, this.#new] = [this.#new, new Map()];
    if (row && document.activeElement !== focused) {
      const controls = [...row.querySelectorAll("a, button, input")]; // It has moved or is new.
      const same = controls.find((each) => (each.ariaLabel ?? each.textContent) === label);
      same?.focus({ preventScroll: true });
    }
  }

  #kept(dependsOn, make) {
    const key = JSON.stringify(dependsOn);
    if (!this.#new.has(key)) this.#new.set(key, this.#old.get(key) ?? make());
    return this.#new.get(key);
  }

  #tick(rows, isOn) {
    const ticked = new Set(this.#shown.choices.ticked);
    for (const { name } of rows) isOn ? ticked.add(name) : ticked.delete(name);
    this.#choose({ ticked: [...ticked], page: "", of: "" });
  }

  // The first click puts the best score or the lowest value on top. A third ends the sorting.
  #sortBy(name) {
    const { table, choices } = this.#shown;
    const isHighestFirst = SCORES.includes(name) && table.direction === "max";
    const [first, second] = isHighestFirst ? ["down", "up"] : ["up", "down"];
    const order = choices.sort !== name ? first : choices.order === first ? second : "";
    this.#choose({ sort: order && name, order });
  }

  #headings() {
    const { table, choices } = this.#shown;
    const cells = table.columns.map((name, index) => {
      const cell = this.#kept(["heading", name, !index], () => {
        const button = element("button", { onclick: () => this.#sortBy(name) }, name);
        return element("th", {}, ...(index ? [] : [this.#tickAll]), button);
      });
      const order = choices.order === "down" ? "descending" : "ascending";
      cell.ariaSort = name === choices.sort ? order : null;
      return cell;
    });
    cells.splice(3, 0, this.#kept(["links"], () => element("th", { ariaLabel: "links" })));
    return cells;
  }

  #row(row, isTicked) {
    const { name, pages, loss, marks, advice } = row;
    const cells = this.#shown.table.columns.map((column, index) => {
      const cell = row.cells[index];
      if (!index) return this.#kept([name, "name"], () => this.#nameCell(row));
      const more = { marks: index === 1 ? marks : [], advice: column === "detail" ? advice : "" };
      return this.#kept([name, column, cell, more], () => valueCell(column, cell, more));
    });
    const links = () => element("td", { className: "links" }, ...linksOf(row));
    cells.splice(3, 0, this.#kept([name, pages, loss], links));
    cells[0].querySelector("input").checked = isTicked;
    const line = this.#kept([name], () => element("tr", {}));
    line.className = row.trouble ? "trouble" : "";
    arrange(line, cells);
    return line;
  }

  #nameCell(row) {
    const box = element("input", { type: "checkbox", ariaLabel: row.name });
    box.onchange = () => this.#tick([row], box.checked);
    const label = element("label", {}, box, element("bdi", {}, row.name));
    return element("td", { title: row.path ?? "" }, label);
  }
}

function valueCell(column, [text, key], { marks, advice }) {
  const [className, title] = [typeof key === "string" ? "text" : "number", text];
  const tags = marks.map((mark) => element("small", { title: MARKS[mark] }, mark));
  const cell = element("td", { className, title }, ...tags, element("bdi", {}, text));
  if (advice) cell.title += `\n${advice}`;
  if (column === "snapshot" && text) {
    const button = element("button", { ariaLabel: "Copy the path of the snapshot" }, "copy");
    button.onclick = () => copy(key, button);
    cell.className = "path";
    cell.prepend(button);
  }
  return cell;
}
