// The address holds all of a page's state, as #/PATH?CHOICES, so Back, a reload and a copied link find the same place.

/** @type {Map<string, string>} The choices that each path last had, for the links back to it. */
const lastChoices = new Map();

function address() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, choices: new URLSearchParams(query.join("?")) };
}

/** @param {string} name */
function chosen(name) {
  return address().choices.get(name) ?? "";
}

/** Changes choices in place, so that Back leaves the page and does not undo them one by one.
 * @param {Record<string, string>} changes An empty value is the default. */
function choose(changes) {
  const { path, choices } = address();
  for (const [name, value] of Object.entries(changes))
    value === "" ? choices.delete(name) : choices.set(name, value);
  history.replaceState(history.state, "", `#/${path}${choices.size > 0 ? "?" : ""}${choices}`);
  lastChoices.set(path, String(choices));
  refreshNow();
}

/** @param {string} path */
function linkBackTo(path) {
  return `#/${path}${lastChoices.get(path) ? `?${lastChoices.get(path)}` : ""}`;
}

/** A step goes by its name, unless an earlier one has that too.
 * @param {Job} job
 * @param {{step: number, task: number}} attempt */
function taskLink({ id, steps }, { step, task }) {
  const { name } = steps[step];
  const is_plain = /^[^~.]/.test(name) && steps.findIndex((other) => other.name === name) === step;
  return `#/jobs/${id}/${is_plain ? encodeURIComponent(name) : `~${step}`}/${task}`;
}

/** The position of the step that a link names, or -1.
 * @param {Job} job
 * @param {string} word */
function stepNamed({ steps }, word) {
  const position = /^~\d+$/.test(word) ? Number(word.slice(1)) : steps.findIndex(({ name }) => name === word);
  return position < steps.length ? position : -1;
}
