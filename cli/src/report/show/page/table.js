// A table that sorts and searches any number of rows, and puts only one page of them into the document.

const PAGE_ROWS = 25;

/** Orders `run2` before `run10`, several times faster than a collator. */
const natural = (text) => text.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(20, "0"));

/**
 * `columns` are `{field, label, hint, extra}`, and an extra one is hidden until asked for. `cell(row, field)` gives a
 * value. `rows` come in falling order of the field `sortedBy`, if there is one.
 */
function table({ noun, rows, columns, sortedBy, cell = (row, field) => row[field] }) {
  const typeOf = ({ field }) => typeof cell(rows.find((row) => cell(row, field) !== null) ?? rows[0], field);
  const isEmpty = (value) => value === null || value === "" || value.length === 0;
  columns = columns.filter(({ field }) => rows.some((row) => !isEmpty(cell(row, field))));
  columns = columns.map((column) => ({ ...column, numeric: typeOf(column) === "number" }));
  const textOf = (row, { field }) => escaped(shown(field, cell(row, field)));

  const state = { column: columns.find(({ field }) => field === sortedBy), falling: true, page: 0, extras: false };
  let order = Array.from(rows.keys());
  let matching = order;
  let searchable;

  function sort(column) {
    state.falling = column === state.column ? !state.falling : column.numeric;
    state.column = column;
    column.keys ??= rows.map((row) =>
      column.numeric ? (cell(row, column.field) ?? -1) : natural(textOf(row, column)),
    );
    const [keys, sign] = [column.keys, state.falling ? -1 : 1];
    order = Array.from(rows.keys()).sort((a, b) => (keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : 0));
    filter();
  }

  /** A row matches if its text has all the words. Joined by colons, `file:path` is found as the summary prints it. */
  function filter() {
    const folded = (text) => text.normalize().toLowerCase();
    const words = folded(escaped(search.value)).split(/\s+/).filter(Boolean);
    const texts = columns.filter(({ numeric, field }) => !numeric || field === "pid");
    if (words.length) searchable ??= rows.map((row) => folded(texts.map((column) => textOf(row, column)).join(":")));
    matching = words.length ? order.filter((n) => words.every((word) => searchable[n].includes(word))) : order;
    turn(0);
  }

  function turn(page) {
    const last = Math.max(0, Math.ceil(matching.length / PAGE_ROWS) - 1);
    state.page = Math.max(0, Math.min(page, last));
    const first = state.page * PAGE_ROWS;
    const visible = columns.filter(({ extra }) => state.extras || !extra);
    const data = (row, column) =>
      column.numeric
        ? html("td", { class: cell(row, column.field) ? "number" : "number zero" }, textOf(row, column))
        : html("td", { class: column.field }, html("bdi", {}, textOf(row, column)));
    const line = (n) =>
      html(
        "tr",
        {},
        visible.map((column) => data(rows[n], column)),
      );
    body.replaceChildren(...matching.slice(first, first + PAGE_ROWS).map(line));
    // The headers and buttons stay in place and enabled, so that they keep the keyboard's focus.
    columns.forEach((column, n) => {
      headers[n].hidden = !visible.includes(column);
      headers[n].ariaSort = column !== state.column ? null : state.falling ? "descending" : "ascending";
    });
    buttons.forEach((button, n) => (button.ariaDisabled = state.page === (n < 2 ? 0 : last)));
    const all =
      matching === order
        ? counted(rows.length, noun)
        : `${number(matching.length)} found among ${counted(rows.length, noun)}`;
    status.textContent = last ? `${number(first + 1)}–${number(first + body.children.length)} of ${all}` : all;
    pager.hidden = !last;
  }

  const headers = columns.map((column) => {
    const button = html("button", { title: column.hint ?? column.field, onclick: () => sort(column) }, column.label);
    return html("th", { scope: "col", class: column.numeric ? "number" : "" }, button);
  });
  const steps = { First: -Infinity, Previous: -1, Next: 1, Last: Infinity };
  const buttons = Object.entries(steps).map(([name, step]) =>
    html("button", { onclick: () => turn(state.page + step) }, name),
  );
  const pager = html("div", { class: "pager" }, buttons);
  const nouns = counted(2, noun).slice(2);
  const search = html("input", {
    type: "search",
    placeholder: `Search ${nouns}`,
    "aria-label": `Search ${nouns}`,
    oninput: filter,
  });
  const extras = html("input", {
    type: "checkbox",
    onchange: () => ((state.extras = extras.checked), turn(state.page)),
  });
  const status = html("span", { role: "status" });
  const body = html("tbody");
  const tools = html(
    "div",
    { class: "tools" },
    search,
    columns.some(({ extra }) => extra) && html("label", {}, extras, " All columns"),
    status,
    pager,
  );
  tools.hidden = rows.length === 1 && !columns.some(({ extra }) => extra);
  turn(0);
  const grid = html("table", {}, html("thead", {}, html("tr", {}, headers)), body);
  return html(
    "div",
    { class: "table" },
    tools,
    html("div", { class: "scroller", tabindex: 0, role: "group", "aria-label": `Table of ${nouns}` }, grid),
  );
}
