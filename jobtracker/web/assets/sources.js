// Where the pages get their facts: the JobTracker, or a report.

/** The JobTracker has answered that there is no such thing. */
class NotFound extends Error {}

/** @param {string} path
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @returns {Promise<any>} */
async function ask(path, query, signal) {
  const token = new URLSearchParams(location.search).get("token");
  const words = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== ""));
  const response = await fetch(`${path}?${words}`, { headers: { Authorization: `Bearer ${token}` }, signal });
  const body = await response.json();
  if (response.ok) return body;
  throw response.status === 404 || response.status === 400 ? new NotFound(body.error) : new Error(body.error);
}

/** What a live page shows, for the choices in the address.
 * @param {string} page
 * @param {AbortSignal} signal
 * @param {Record<string, string>} more */
function askPage(page, signal, more = {}) {
  return ask(`pages/${page}`, { ...Object.fromEntries(address().choices), ...more }, signal);
}

/** @type {Source} */
const liveSource = {
  job: (job, signal) => askPage("job", signal, { job }),
  task: (job, step, task, signal) => askPage("task", signal, { job, step, task }),
  detail: ({ job, id }, signal) => ask(`api/v1/jobs/${job}/attempts/${id}`, {}, signal),
};

/** @param {Attempt} attempt */
function isTrouble({ state }) {
  return ["failed", "lost", "wrong", "voided"].includes(state);
}

/** Searches a report by the rules of attempt_search.h.
 * @param {JobReport} report
 * @param {Attempt[]} attempts */
function searchReport({ job, failures }, attempts) {
  const [state, order, words] = [chosen("state"), chosen("order"), chosen("find").trim().toLowerCase()];
  const [, name = "", number] = /^(?:(.*\S)\s+)?(-?\d+)$/.exec(words) ?? [];
  /** @type {(step: string) => boolean} */
  const names = (step) => name === "" || name === "task" || name === step.toLowerCase();
  const is_task = number !== undefined && job.steps.some((step) => names(step.name));
  const failed_ids = new Set(failures.map(({ id }) => id));
  /** @type {Record<string, ((attempt: Attempt) => boolean) | undefined>} */
  const groups = {
    "": () => true,
    "failed-tasks": (attempt) => Boolean(attempt.for_good) || failed_ids.has(attempt.id),
    trouble: isTrouble,
    rechecks: (attempt) => ["compared", "wrong"].includes(attempt.state) || attempt.origin === "recheck",
  };
  /** @type {(attempt: Attempt) => number} */
  const urgency = (attempt) =>
    attempt.for_good ? 3 : isTrouble(attempt) ? 2 : Number(attempt.state === "running");
  /** @type {(attempt: Attempt) => number} */
  const rank = (attempt) => (order === "slowest" ? attempt.run_s : order === "newest" ? 0 : urgency(attempt));
  return attempts
    .filter(groups[state] ?? ((attempt) => attempt.state === state))
    .filter(({ stage, task, worker, error = "", input = "" }) =>
      is_task
        ? names(stage) && task === Number(number)
        : [stage, worker, error, input].some((text) => text.toLowerCase().includes(words)),
    )
    .sort((one, other) => rank(other) - rank(one) || other.id - one.id);
}

/** @param {JobReport} report
 * @returns {Source} */
function reportSource(report) {
  const { job, bars, failures, details } = report;
  const attempts = bars.filter(({ count }) => !count);
  const unlisted = sumOf(bars, ({ count }) => count ?? 0);
  const state = { job, waits: [], read_so_far: null, unlisted };
  return {
    job: async () => ({
      ...state,
      bars,
      failures: failures.slice(0, 5),
      found: pageOf(searchReport(report, attempts), 25),
    }),
    async task(_job, name, number) {
      const step = stepNamed(job, name);
      const own = attempts.filter((attempt) => attempt.step === step && String(attempt.task) === number);
      return {
        ...state,
        found: pageOf(
          own.sort((one, other) => other.id - one.id),
          20,
        ),
      };
    },
    detail: async ({ id }) => details.find(({ attempt }) => attempt.id === id),
  };
}

/** @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} value */
function sumOf(items, value) {
  return items.reduce((sum, item) => sum + value(item), 0);
}
