// Shows the view that the address names, and keeps it fresh if the page is live.

const REFRESH_MS = 1000;
/** Figures that take longer than this to come are marked as old. */
const PATIENCE_MS = 2000;
const GIVE_UP_MS = 20_000;

/** @type {Embedded} */
const embedded = JSON.parse(document.getElementById("data")?.textContent ?? "");
const [navigation, notice, main] = [
  make("nav"),
  make("div", { role: "alert" }),
  make("main", { tabindex: -1 }),
];
/** @type {View<any>} */
let view;
/** @type {number | null} When the figures on the page came. */
let shown_at_s = null;
/** Pending while a button is held, since a row that moved then would lose its click. */
let released = Promise.resolve();
let wake = () => {};

function refreshNow() {
  wake();
}

/** @param {Child[]} content
 * @returns {View<null>} */
function fixedView(...content) {
  return { load: async () => null, draw: () => content };
}

/** @param {string} word */
function decoded(word) {
  try {
    return decodeURIComponent(word);
  } catch {
    return word;
  }
}

/** @param {string[]} steps The parts of the address's path.
 * @returns {View<any>} */
function viewOf([section, job, step, task = ""]) {
  if (embedded.kind === "refusal")
    return fixedView(notFound("This link does not open", asSentence(embedded.message)));
  if (embedded.kind === "study") return fixedView(...studyPage(embedded));
  const source = embedded.kind === "job" ? reportSource(embedded) : liveSource;
  if (step) return taskView(source, job, step, task);
  if (embedded.kind === "job") return jobView(source, String(embedded.job.id));
  if (section === "workers") return workersView();
  if (section === "queues") return queuesView();
  if (section !== "" && section !== "jobs")
    return fixedView(notFound("There is no such page", "Choose one above."));
  return job ? jobView(source, job) : jobsView();
}

function route() {
  const { path, choices } = address();
  if (path === "" && embedded.kind === "live") history.replaceState(history.state, "", `#/jobs`);
  lastChoices.set(path, String(choices));
  const steps = path.split("/").map(decoded);
  const links = ["Jobs", "Workers", "Queues"].map((name) => {
    const is_current = name.toLowerCase() === (steps[0] || "jobs");
    return el("a", { href: linkBackTo(name.toLowerCase()), "aria-current": is_current && "page" }, name);
  });
  const taken = "taken_s" in embedded && el("span", {}, `Report, taken ${formatDate(embedded.taken_s)}`);
  render(navigation, el("strong", {}, "Formic"), ...(embedded.kind === "live" ? links : [taken]));
  resetCharts();
  view = viewOf(steps);
  shown_at_s = null;
  render(main);
  refreshNow();
}

/** @param {string | null} trouble Why the page may be out of date. */
function warn(trouble) {
  const since = shown_at_s === null ? "" : ` These figures are from ${formatClock(shown_at_s)}.`;
  render(notice, trouble !== null && el("p", { class: "note error" }, `${trouble}${since} Trying again…`));
  main.classList.toggle("stale", trouble !== null);
}

/** @param {Child[]} content */
function show(content) {
  render(main, ...content);
  // The widgets take their height first.
  if (shown_at_s === null) queueMicrotask(() => scrollTo(0, history.state?.scroll_y ?? 0));
  shown_at_s = Date.now() / 1000;
  document.title = `${main.querySelector("h1")?.firstChild?.textContent ?? ""} · Formic`;
  warn(null);
}

/** Loads and draws the view, and returns how long to rest.
 * @param {AbortSignal} outdated */
async function refresh(outdated) {
  const silence = "The JobTracker does not answer.";
  const start_ms = performance.now();
  const watchdog = setTimeout(() => warn(silence), PATIENCE_MS);
  try {
    const data = await view
      .load(AbortSignal.any([outdated, AbortSignal.timeout(GIVE_UP_MS)]))
      .finally(() => clearTimeout(watchdog));
    const took_ms = performance.now() - start_ms;
    await released;
    if (outdated.aborted) return 0;
    show(view.draw(data));
    return view.restMs?.(data) ?? Math.max(REFRESH_MS, took_ms);
  } catch (failure) {
    if (outdated.aborted) return 0;
    const message = failure instanceof Error ? asSentence(failure.message) : "";
    if (failure instanceof NotFound) show([notFound("Not found", message)]);
    else warn(failure instanceof TypeError || failure instanceof DOMException ? silence : message);
    return REFRESH_MS;
  }
}

/** Runs one refresh at a time. A new address or choice ends the one that is under way. */
async function keepFresh() {
  for (;;) {
    const outdated = new AbortController();
    const woken = new Promise((resolve) => outdated.signal.addEventListener("abort", resolve));
    wake = () => outdated.abort();
    const rest_ms = await refresh(outdated.signal);
    const timer = embedded.kind === "live" && !document.hidden ? setTimeout(refreshNow, rest_ms) : undefined;
    await woken;
    clearTimeout(timer);
  }
}

document.body.append(navigation, notice, main);
history.scrollRestoration = "manual";
// A link may be followed while the page still scrolls.
for (const name of ["scrollend", "click"])
  addEventListener(name, () => shown_at_s !== null && history.replaceState({ scroll_y: scrollY }, ""));
addEventListener("pointerdown", () => {
  // The time limit is for a release that the page never hears of, as in a menu.
  released = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel", "change"])
      addEventListener(end, () => setTimeout(resolve), { once: true });
    setTimeout(resolve, PATIENCE_MS);
  });
});
addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
});
document.addEventListener("visibilitychange", refreshNow);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", route);
route();
keepFresh();
