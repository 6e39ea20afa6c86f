// What several pages are built of.

/** @param {string} label
 * @param {() => void} act */
function button(label, act, enabled = true) {
  // Unlike `disabled`, this leaves the focus where it is.
  return el("button", { type: "button", "aria-disabled": String(!enabled), onclick: enabled && act }, label);
}

/** @param {string} label */
function badge(label, tone = label) {
  return el("span", { class: `badge ${tone}` }, label);
}

/** @param {Child[]} children */
function faint(...children) {
  return el("span", { class: "faint" }, ...children);
}

/** @param {boolean} is_bad
 * @param {Child[]} children */
function badIf(is_bad, ...children) {
  return el("span", { class: is_bad && "bad" }, ...children);
}

/** @param {number} share From 0 to 1.
 * @param {string} label */
function meter(share, label, tone = "running") {
  const bar = el("progress", { class: tone, max: 1, value: share.toFixed(3), "aria-label": label });
  return el("span", { class: "meter" }, bar, label);
}

/** @param {string} title
 * @param {Child[]} children */
function card(title, ...children) {
  return el("section", { class: "card", "aria-label": title }, el("h2", {}, title), ...children);
}

/** @param {([string, Child] | false)[]} pairs */
function facts(pairs) {
  const entries = pairs.map((pair) => pair && el("div", {}, el("dt", {}, pair[0]), el("dd", {}, pair[1])));
  return el("dl", { class: "facts" }, ...entries);
}

/** @param {string[]} headings One that starts with ">" is right-aligned, with its column.
 * @param {{key: string | number, cells: Child[]}[]} rows */
function table(headings, rows) {
  const side = headings.map((heading) => ({ class: heading.startsWith(">") && "number" }));
  const head = el("tr", {}, ...headings.map((heading, i) => el("th", side[i], heading.replace(/^>/, ""))));
  const body = rows.map(({ key, cells }) =>
    el("tr", { key }, ...cells.map((cell, i) => el("td", side[i], cell))),
  );
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, ...body)));
}

/** @param {string} headline
 * @param {Child[]} hint */
function emptyNote(headline, ...hint) {
  return el("div", { class: "empty" }, el("strong", {}, headline), el("p", {}, ...hint));
}

/** A whole page that says what is not there.
 * @param {string} headline
 * @param {Child[]} hint */
function notFound(headline, ...hint) {
  return el("section", { class: "card empty" }, el("h1", {}, headline), el("p", {}, ...hint));
}

// The state of these controls is in the address, under `name`. A change goes back to the first page of `paged`.

/** @param {string} name
 * @param {string} placeholder */
function searchBox(name, placeholder, paged = "page") {
  const oninput = (/** @type {any} */ event) => choose({ [name]: event.target.value, [paged]: "" });
  return el("input", {
    type: "search",
    placeholder,
    "aria-label": placeholder,
    value: chosen(name),
    oninput,
  });
}

/** @param {string} name
 * @param {string} label
 * @param {[string, string][]} choices Each value, and what it is called. The first is the default, and empty. */
function menu(name, label, choices, paged = "page") {
  const value = chosen(name);
  const all = choices.some(([each]) => each === value) ? choices : [...choices, [value, value]];
  const onchange = (/** @type {any} */ event) => choose({ [name]: event.target.value, [paged]: "" });
  const options = all.map(([each, text]) => el("option", { key: each, value: each }, text));
  return el("select", { "aria-label": label, value, onchange }, ...options);
}

/** @param {Page<unknown>} page */
function pager({ offset, total, size, items }, name = "page") {
  const number = offset / size + 1;
  const turn = (/** @type {number} */ to) => () => choose({ [name]: to === 1 ? "" : String(to) });
  return (
    total > size &&
    el(
      "div",
      { class: "tools pager" },
      faint(`${formatCount(offset + 1)}–${formatCount(offset + items.length)} of ${formatCount(total)}`),
      button("Previous", turn(number - 1), offset > 0),
      button("Next", turn(number + 1), offset + size < total),
    )
  );
}

/** The page of a list that the address names, or else its last.
 * @template Item
 * @param {Item[]} all
 * @param {number} size
 * @returns {Page<Item>} */
function pageOf(all, size, name = "page") {
  const number = Math.max(1, Math.min(Math.trunc(Number(chosen(name))) || 1, Math.ceil(all.length / size)));
  const offset = (number - 1) * size;
  return { offset, total: all.length, size, items: all.slice(offset, offset + size) };
}

/** @param {string} name A colour of style.css, in the present theme. */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
