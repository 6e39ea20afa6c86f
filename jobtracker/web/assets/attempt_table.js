/** @param {Attempt} attempt */
function attemptBadges({ state, for_good, checked }) {
  return el(
    "span",
    { class: "badges" },
    badge(for_good ? "failed for good" : state, state),
    checked && badge("checked", "compared"),
  );
}

/** @param {Job} job
 * @param {Attempt} attempt */
function attemptRow(job, attempt) {
  const cells = [
    el(
      "span",
      {},
      el("a", { href: taskLink(job, attempt) }, taskName(attempt)),
      attempt.input && el("small", { class: "name faint" }, attempt.input),
    ),
    el(
      "span",
      { title: attempt.why ? `Run because ${attempt.why}` : false },
      `${attempt.attempt} `,
      faint(attempt.origin),
    ),
    attemptBadges(attempt),
    attempt.worker,
    fixed(attempt.trust, 2),
    formatSeconds(attempt.run_s),
    attempt.error && el("pre", { class: "cause" }, causeOf(attempt.error)),
  ];
  return { key: attempt.id, cells };
}

/** A job's attempts, to be searched, sorted and paged through.
 * @param {JobPage} page */
function attemptsCard({ job, found, unlisted, read_so_far }) {
  const so_far = read_so_far === null ? "" : " so far";
  const tools = el(
    "div",
    { class: "tools" },
    searchBox("find", "Task, input, worker or error"),
    menu("state", "State", [
      ["", "all attempts"],
      ["failed-tasks", "failed tasks"],
      ["trouble", "failed, lost, wrong or voided"],
      ["running", "running"],
      ["succeeded", "succeeded"],
      ["killed", "killed"],
      ["rechecks", "rechecks"],
    ]),
    menu("order", "Order", [
      ["", "trouble first"],
      ["slowest", "slowest first"],
      ["newest", "newest first"],
    ]),
    faint(counted(found.total, chosen("state") === "failed-tasks" ? "task" : "attempt") + so_far),
  );
  const headings = ["Task", "Attempt", "State", "Worker", ">Trust", ">Time", "Error"];
  return card(
    "Attempts",
    tools,
    found.total > 0 &&
      table(
        headings,
        found.items.map((attempt) => attemptRow(job, attempt)),
      ),
    found.total === 0 && emptyNote(`No attempt matches${so_far}`),
    pager(found),
    Boolean(unlisted) &&
      el("p", { class: "faint" }, `This report does not list ${counted(unlisted ?? 0, "more attempt")}.`),
  );
}

/** The first few tasks that have failed for good, each with its last error.
 * @param {JobPage} page */
function failuresCard({ job, failures }) {
  const { failed } = job.stages[0];
  const showAll = () => {
    choose({ state: "failed-tasks", find: "", page: "" });
    document.querySelector('[aria-label="Attempts"]')?.scrollIntoView();
  };
  const entries = failures.map((attempt) =>
    el(
      "div",
      { key: attempt.id, class: "failure" },
      el("a", { href: taskLink(job, attempt) }, taskName(attempt)),
      attempt.input && el("code", {}, attempt.input),
      faint(` after ${counted(attempt.attempt, "attempt")}, the last on ${attempt.worker}`),
      el("pre", { class: "note error" }, attempt.error),
    ),
  );
  return (
    failures.length > 0 &&
    card(
      "Failed tasks",
      ...entries,
      failed > failures.length && button(`List all ${formatCount(failed)}`, showAll),
    )
  );
}
