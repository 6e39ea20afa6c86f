const MOST_TRUST_POINTS = 400;
const ENDED_REFRESH_MS = 3000;

/** @param {Job} job */
function jobFacts(job) {
  const { failed, running } = job.stages[0];
  const { attempts, deadline_s, budget } = job;
  const late = job.late_tasks > 0 ? `, ${counted(job.late_tasks, "task")} late` : "";
  const ended = Object.entries(attempts).filter(([, count]) => count > 0);
  const checks = `${formatCount(job.rechecks)} in ${formatSeconds(job.recheck_s)}`;
  return facts([
    ["Tasks done", taskMeter(job)],
    running > 0 && ["Running", formatCount(running)],
    failed > 0 && ["Tasks", badIf(true, `${formatCount(failed)} failed`)],
    ["Elapsed", formatSeconds(job.elapsed_s)],
    deadline_s !== null && ["Deadline", badIf(late !== "", formatSeconds(deadline_s), late)],
    ["Cost", badIf(isOverBudget(job), fixed(job.cost, 2), budget !== null && ` of a budget of ${budget}`)],
    job.priority !== 0 && ["Priority", job.priority],
    ended.length > 0 && [
      "Attempts",
      el("small", {}, ended.map(([state, count]) => `${formatCount(count)} ${state}`).join(", ")),
    ],
    job.lost_work_s > 0 && ["Lost work", formatSeconds(job.lost_work_s)],
    job.rechecks > 0 && ["Rechecks", checks],
    job.wrong_results > 0 && ["Wrong results", badIf(true, formatCount(job.wrong_results))],
    job.voided_results > 0 && ["Voided results", formatCount(job.voided_results)],
    job.checkpoints > 0 && [
      "Checkpoints",
      `${formatCount(job.checkpoints)} in ${formatSeconds(job.checkpoint_s)}`,
    ],
    job.migrations > 0 && ["Migrations", formatCount(job.migrations)],
  ]);
}

/** @param {JobState} state */
function readingNote({ read_so_far }) {
  const text = `Reading the job's attempts: ${formatCount(read_so_far ?? 0)} so far. The lists and plots below show only those.`;
  return read_so_far !== null && el("p", { class: "note reading" }, text);
}

/** @param {JobState} state */
function restAfter({ job, read_so_far }) {
  if (read_so_far !== null) return 50;
  return hasEnded(job) ? ENDED_REFRESH_MS : undefined;
}

/** @param {JobPage} page
 * @returns {Child[]} */
function jobHead(page) {
  const { job, waits, failures } = page;
  const after = job.after.flatMap((id, i) => [
    i === 0 ? " · after " : ", ",
    el("a", { href: `#/jobs/${id}` }, `job ${id}`),
  ]);
  const rejected = job.counters.rejected_input_records ?? 0;
  const doubt = `This job took unchecked results from ${job.doubted_hosts.join(" and ")}, since caught giving wrong ones. Run it again.`;
  return [
    el(
      "header",
      {},
      el("h1", {}, el("span", { class: "title" }, `Job ${job.id}: ${job.name}`), jobBadges(job)),
      el(
        "p",
        { class: "faint" },
        `Queue ${job.queue} · policy ${job.policy} · submitted ${formatDate(job.submitted_s)}`,
        ...after,
      ),
      job.output !== null && el("p", {}, faint("Output "), job.output),
      ...job.kept
        .slice(0, 5)
        .map(({ kind, worker, path }) =>
          el("p", {}, faint(`Kept ${kind}${worker ? ` on ${worker}` : ""} `), path),
        ),
    ),
    jobFacts(job),
    job.doubted_hosts.length > 0 && el("p", { class: "note error" }, doubt),
    job.error !== null &&
      el("pre", { class: "note error" }, failures.length > 0 ? causeOf(job.error) : job.error),
    rejected > 0 &&
      el(
        "p",
        { class: "note" },
        `Left out ${counted(rejected, "bad record")}: see the output's _rejected folder.`,
      ),
    waits.length > 0 && el("p", { class: "note" }, waits.join(" ")),
    readingNote(page),
  ];
}

/** A line for each of the workers that were least trusted when they were chosen, and the number of all.
 * @param {JobPage} page */
function trustLines({ job, bars }) {
  const workers = groupByWorker(bars).map(([label, own]) => {
    const stride = Math.ceil(own.length / MOST_TRUST_POINTS);
    const points = own.map(({ started_s, trust }) => ({ x: started_s - job.submitted_s, y: trust }));
    points.sort((one, other) => one.x - other.x);
    const least = points.reduce((lowest, { y }) => Math.min(lowest, y), 1);
    return { label, least, points: points.filter((_, i) => i % stride === 0) };
  });
  const shown = workers.toSorted((one, other) => one.least - other.least).slice(0, SERIES_COLOURS);
  shown.sort((one, other) => byName(one.label, other.label));
  const lines = shown.map(({ label, points }, i) => ({
    label,
    points,
    colour: seriesColour(i),
    width: 1,
    dotted: true,
  }));
  return { lines, workers: workers.length };
}

/** @returns {[number, number] | null} */
function chosenZoom() {
  const [from_s, to_s] = [Number(chosen("from_ms")) / 1000, Number(chosen("to_ms")) / 1000];
  return to_s > from_s ? [from_s, to_s] : null;
}

/** @param {Source} source
 * @param {string} id
 * @returns {View<JobPage>} */
function jobView(source, id) {
  /** @type {JobPage | undefined} */
  let shown;
  const timeline = new Timeline({
    zoom: chosenZoom(),
    open: (attempt) => shown && (location.hash = taskLink(shown.job, attempt)),
    zoomed: (zoom) =>
      choose({
        from_ms: zoom ? String(Math.floor(zoom[0] * 1000)) : "",
        to_ms: zoom ? String(Math.ceil(zoom[1] * 1000)) : "",
      }),
  });
  const trust = sharePlot("The trust of each worker when it was chosen", formatSeconds);
  let some_workers = "";
  return {
    load: (signal) => source.job(id, signal),
    restMs: restAfter,
    draw(page) {
      const { job, bars } = page;
      if (bars !== shown?.bars) {
        timeline.show(bars, job.submitted_s, job.submitted_s + job.elapsed_s);
        const { lines, workers } = trustLines(page);
        trust.show(lines);
        some_workers =
          workers > lines.length
            ? `Only the ${lines.length} least trusted of ${formatCount(workers)} workers are shown.`
            : "";
      }
      shown = page;
      const has_begun = bars.length > 0 || chosenZoom() !== null;
      const counters = Object.entries(job.counters).map(([key, value]) => ({
        key,
        cells: [key, formatCount(value)],
      }));
      return [
        ...jobHead(page),
        failuresCard(page),
        job.steps.length > 1 && stepsCard(page),
        !has_begun && el("section", { class: "card" }, emptyNote("No task has started")),
        has_begun &&
          card(
            "Timeline",
            timeline.root,
            hasEnded(job) &&
              el(
                "p",
                { class: "faint" },
                el("code", {}, `formic explain ${job.id}`),
                " says what took the time.",
              ),
          ),
        has_begun && attemptsCard(page),
        has_begun &&
          card(
            "Trust of the workers when they were chosen",
            el("p", { class: "faint" }, some_workers),
            trust.root,
          ),
        counters.length > 0 && card("Counters", table(["Name", ">Value"], counters)),
      ];
    },
  };
}
