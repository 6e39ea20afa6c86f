/** @typedef {TaskPage & {details: (Detail | undefined)[]}} DetailedTask */

/** @param {Detail["log"]} log
 * @returns {Child[]} */
function logNodes(log) {
  const streams = /** @type {const} */ (["stderr", "stdout"]).map((stream) => {
    const [text, file, bytes] = [log[stream], log[`${stream}_file`], log[`${stream}_bytes`]];
    return (
      (text !== "" || file !== null) &&
      el(
        "div",
        {},
        el("h3", {}, `${stream} `, bytes > 0 && faint(formatBytes(bytes))),
        file !== null && el("p", {}, "Sent to the file ", el("code", {}, file)),
        text !== "" &&
          el("pre", { role: "log", "aria-live": "off", tabindex: 0, "aria-label": stream }, text),
      )
    );
  });
  return [
    ...streams,
    !streams.some(Boolean) && el("p", { class: "faint" }, "It printed nothing."),
    log.cut &&
      el(
        "p",
        { class: "faint" },
        "Only the end is shown; ",
        el("code", {}, "formic logs"),
        " prints all that is kept.",
      ),
  ];
}

/** @param {Detail} detail */
function detailNodes({ attempt, log }) {
  const { arrival, input, status } = attempt;
  const move =
    arrival &&
    `A ${arrival.kind} move from ${arrival.from} copied ${formatBytes(arrival.copied_bytes)}, ` +
      `and paused the task for ${formatSeconds(arrival.pause_s)}.`;
  /** @type {(title: string, text: string | null) => Child} */
  const part = (title, text) => text !== null && el("div", {}, el("h3", {}, title), el("p", {}, text));
  return el(
    "div",
    {},
    part("Input", input),
    part("Last status", status),
    part("Why this worker", attempt.reason || "The policy gave no reason."),
    move && el("p", {}, move),
    ...logNodes(log),
  );
}

/** @param {Job} job
 * @param {Attempt} attempt
 * @param {Detail | undefined} detail */
function attemptCard(job, attempt, detail) {
  const { why, checkpoints, saved_after_s = 0, error } = attempt;
  const peak_bytes = detail?.attempt.peak_memory_bytes ?? 0;
  return el(
    "section",
    { key: attempt.id, class: "card attempt" },
    el("h2", {}, `Attempt ${attempt.attempt}`, attemptBadges(attempt), why && faint(`run because ${why}`)),
    facts([
      ["Worker", attempt.worker],
      ["Its trust then", fixed(attempt.trust, 2)],
      [
        "Started",
        `${formatMoment(attempt.started_s)}, after ${formatSeconds(Math.max(0, attempt.started_s - job.submitted_s))}`,
      ],
      ["Ran for", formatSeconds(attempt.run_s)],
      peak_bytes > 0 && ["Peak memory", formatBytes(peak_bytes)],
      checkpoints !== undefined && [
        "Checkpoints",
        `${formatCount(checkpoints)}, the last after ${formatSeconds(saved_after_s)}`,
      ],
    ]),
    error && el("pre", { class: "note error" }, detail?.attempt.error ?? error),
    detail
      ? detailNodes(detail)
      : el("p", { class: "faint" }, "A report has details only of the unsuccessful and the slowest."),
  );
}

/** What to say of a task that has no attempt to show.
 * @param {TaskPage} page
 * @param {string} step_name
 * @param {string} task */
function absentTask({ job, waits, read_so_far, unlisted }, step_name, task) {
  const step = job.steps[stepNamed(job, step_name)];
  if (!step) return notFound("There is no such step", `Job ${job.id} has no step named “${step_name}”.`);
  const [least, greatest] = step.numbers;
  const range =
    step.tasks === 0
      ? "It has no tasks"
      : `Its ${counted(step.tasks, "task")} ${step.tasks === 1 ? `is number ${least}` : `are numbered from ${least} to ${greatest}`}`;
  const owner = job.steps.length > 1 ? `Step ${step.name}` : `Job ${job.id}`;
  if (!/^-?\d+$/.test(task))
    return notFound("There is no such task", `“${task}” is not a task's number. ${range}.`);
  const is_outside = Number(task) < least || Number(task) > greatest;
  const have_all_begun =
    step.done + step.failed + step.running === step.tasks && read_so_far === null && !unlisted;
  if (!step.unlisted && (is_outside || have_all_begun))
    return notFound("There is no such task", `${owner} has no task ${task}. ${range}.`);
  const title = taskName({ stage: step.name, task });
  if (read_so_far !== null) return notFound(`Looking for ${title}…`);
  if (unlisted) return notFound(`This report does not list ${title}`);
  return notFound(
    `${title.replace(/^task/, "Task")} has had no attempt`,
    hasEnded(job) ? "The job has ended." : waits.join(" "),
  );
}

/** A task's attempts, latest first.
 * @param {Source} source
 * @param {string} id
 * @param {string} step
 * @param {string} task
 * @returns {View<DetailedTask>} */
function taskView(source, id, step, task) {
  /** @type {Map<number, Detail | undefined>} Of the attempts that had ended, whose logs no longer grow. */
  const final = new Map();
  return {
    restMs: restAfter,
    async load(signal) {
      const page = await source.task(id, step, task, signal);
      const details = page.found.items.map(async (attempt) => {
        const detail = final.get(attempt.id) ?? (await source.detail(attempt, signal));
        if (attempt.state !== "running") final.set(attempt.id, detail);
        return detail;
      });
      return { ...page, details: await Promise.all(details) };
    },
    draw(page) {
      const { job, found, details } = page;
      const [latest] = found.items;
      return [
        el("p", {}, el("a", { href: linkBackTo(`jobs/${id}`) }, `← Job ${job.id}: ${job.name}`)),
        latest && el("h1", {}, el("span", { class: "title" }, taskName(latest).replace(/^task/, "Task"))),
        readingNote(page),
        found.total > found.items.length &&
          el(
            "p",
            { class: "faint" },
            `The last ${found.items.length} of ${counted(found.total, "attempt")}.`,
          ),
        !latest && absentTask(page, step, task),
        ...found.items.map((attempt, i) => attemptCard(job, attempt, details[i])),
      ];
    },
  };
}
