// The filter of the Runs tab: words, and conditions on a column such as lr<0.01.

const CONDITION = /^([^<>=!]+)(<=|>=|!=|==|<|>|=)(.+)$/;
const HOLDS = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
  "=": (order) => order === 0,
  "==": (order) => order === 0,
  "!=": (order) => order !== 0,
};

// Returns the rows that meet every part of `text`, and what is wrong with it.
export function filtered(table, text) {
  const columns = table.columns.map((name) => name.toLowerCase());
  const parts = text.toLowerCase().replace(/\s*([<>=]=?|!=)\s*/g, "$1").split(/\s+/);
  const problems = [];

  function testOf(part) {
    const [, name, sign, value] = CONDITION.exec(part) ?? [];
    // `lr` also stands for `optimizer.lr`.
    const named = columns.includes(name) ? [name] : columns.filter((c) => c.endsWith(`.${name}`));
    if (named.length === 1) {
      if (/[<>]/.test(sign) && Number.isNaN(Number(value))) problems.push(`${value} is no number.`);
      const index = columns.indexOf(named[0]);
      return (row) => HOLDS[sign](order(row.cells[index], value));
    }
    const test = wordTest(table, part); // A folder may be called lr=0.1.
    if (name && !table.rows.some(test)) {
      const missing = `No column is called ${name}. A value that all runs share has none.`;
      problems.push(named.length ? `${name} could be ${named.join(" or ")}.` : missing);
    }
    return test;
  }

  const tests = parts.filter(Boolean).map(testOf);
  return { rows: table.rows.filter((row) => tests.every((test) => test(row))), problems };
}

// The sign of the cell minus the value. It is NaN if they differ and have no order.
function order([text, key], value) {
  // A float32 of 0.9 is a little less, so a cell also equals the number that it shows.
  if (text.toLowerCase() === value || (text && Number(text) === Number(value))) return 0;
  return typeof key === "number" ? key - Number(value) : NaN;
}

function wordTest({ columns, rows }, word) {
  const status = columns.indexOf("status");
  if (rows.some((row) => row.cells[status]?.[0] === word)) {
    return (row) => row.cells[status][0] === word;
  }
  return (row) =>
    row.cells.some(([shown], index) => {
      const text = shown.toLowerCase();
      if (columns[index] === "snapshot") return false; // It has the folders that all runs are in.
      if (index !== status && columns[index] !== "detail") return text.includes(word);
      // `finished` is not in `unfinished`.
      return text.split(word).slice(0, -1).some((before) => !/[a-z]$/.test(before));
    });
}
