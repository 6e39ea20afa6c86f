// Pages are described anew at each refresh, and `render` changes only what differs. So an element keeps its focus,
// its scroll position and its selected text, and a click on it arrives. Strings only ever become text nodes.

/** @typedef {{tag: string, attributes: Attributes, children: Child[]}} Spec An element that is yet to be made.
 * @typedef {Record<string, string | number | boolean | ((event: any) => void)>} Attributes
 *   `key` tells siblings apart, a function is a handler, and `false` leaves the attribute out.
 * @typedef {Spec | Node | string | number | null | undefined | false} Child A Node is a widget that draws itself. */

const SVG = "http://www.w3.org/2000/svg";
/** @type {WeakMap<Node, {identity: string, attributes: Attributes}>} What `render` last made of a node. */
const rendered = new WeakMap();

/** @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {Spec} */
function el(tag, attributes = {}, ...children) {
  return { tag, attributes, children };
}

/** Spells out the control characters and text-direction overrides, which a page would hide or obey.
 * @param {string} text */
function visible(text) {
  return text
    .replaceAll("\r\n", "\n")
    .replace(/[^\P{Cc}\n\t]/gu, (letter) => `\\x${letter.charCodeAt(0).toString(16).padStart(2, "0")}`)
    .replace(/[\u202a-\u202e\u2066-\u2069]/g, (letter) => `\\u${letter.charCodeAt(0).toString(16)}`);
}

/** Text that grows is appended to, which keeps a selection in it.
 * @param {Text} node
 * @param {string} text */
function updateText(node, text) {
  if (!text.startsWith(node.data)) node.data = text;
  else if (text.length > node.length) node.appendData(text.slice(node.length));
}

/** @param {Element} element
 * @param {Attributes} before
 * @param {Attributes} now */
function updateAttributes(element, before, now) {
  for (const name of Object.keys({ ...before, ...now })) {
    const value = now[name] ?? false;
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on")) Object.assign(element, { [name]: value || null });
    else if (value === false) element.removeAttribute(name);
    else element.setAttribute(name, visible(String(value)));
  }
}

/** @param {Element} element
 * @param {Spec} spec */
function updateElement(element, { attributes, children }) {
  updateAttributes(element, rendered.get(element)?.attributes ?? {}, attributes);
  // A log follows its end, unless the reader has scrolled away from that.
  const is_log = attributes.role === "log";
  const follows = is_log && element.scrollHeight - element.scrollTop - element.clientHeight < 4;
  // If its start has been cut off meanwhile, the text would move under the reader.
  if (is_log && !follows && !visible(children.join("")).startsWith(element.textContent ?? "")) return;
  render(element, ...children);
  if (follows) queueMicrotask(() => (element.scrollTop = element.scrollHeight));
  const is_field = element instanceof HTMLInputElement || element instanceof HTMLSelectElement;
  if (is_field && element.value !== attributes.value) element.value = String(attributes.value);
}

/** Whether moving the node would take away the focus or a selection.
 * @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}

/** @param {Element} parent
 * @param {Node[]} nodes */
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    while (next && next !== node && node.parentNode === parent && isInUse(node)) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (next === node) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Makes `children` the content of `parent`. A child takes over the node that had its key, or else its position.
 * @param {Element} parent
 * @param {Child[]} children */
function render(parent, ...children) {
  const old = new Map([...parent.childNodes].map((node) => [rendered.get(node)?.identity, node]));
  const nodes = children.flatMap((child, position) => {
    if (child === null || child === undefined || child === false) return [];
    if (child instanceof Node) return [child];
    const spec = typeof child === "object" ? child : null;
    const identity = `${spec?.tag} ${spec?.attributes.key === undefined ? position : `=${spec.attributes.key}`}`;
    const is_svg = spec?.tag === "svg" || parent.namespaceURI === SVG;
    const node =
      old.get(identity) ??
      (!spec
        ? new Text()
        : is_svg
          ? document.createElementNS(SVG, spec.tag)
          : document.createElement(spec.tag));
    old.delete(identity);
    if (spec) updateElement(/** @type {Element} */ (node), spec);
    else updateText(/** @type {Text} */ (node), visible(String(child)));
    rendered.set(node, { identity, attributes: spec?.attributes ?? {} });
    return [node];
  });
  arrange(parent, nodes);
}

/** An element for a widget, which then keeps it up to date by itself.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children */
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  updateElement(element, { tag, attributes, children });
  return element;
}
