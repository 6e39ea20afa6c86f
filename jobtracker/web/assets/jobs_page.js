/** @param {BriefJob} job */
function isOverBudget({ budget, cost }) {
  return budget !== null && cost > budget;
}

/** A job's state, and what is amiss even if it has succeeded.
 * @param {BriefJob} job */
function jobBadges(job) {
  return el(
    "span",
    { class: "badges" },
    badge(job.state),
    job.late_tasks > 0 && badge("missed its deadline", "lost"),
    isOverBudget(job) && badge("over budget", "lost"),
    job.doubted_hosts.length > 0 && badge("in doubt", "failed"),
  );
}

/** @param {BriefJob} job */
function taskMeter({ stages: [{ done, tasks }], state }) {
  const share = tasks === 0 ? Number(state === "succeeded") : done / tasks;
  return meter(share, `${formatCount(done)} / ${formatCount(tasks)}`, state);
}

/** @param {BriefJob} job */
function jobRow(job) {
  const { failed } = job.stages[0];
  const cells = [
    job.id,
    el("a", { href: `#/jobs/${job.id}`, class: "name" }, job.name || "(no name)"),
    jobBadges(job),
    taskMeter(job),
    failed > 0 && badIf(true, `${formatCount(failed)} failed`),
    el("span", {}, job.queue, faint(` ${job.policy}`)),
    formatMoment(job.submitted_s),
    formatSeconds(job.elapsed_s),
    fixed(job.cost, 2),
  ];
  return { key: job.id, cells };
}

/** @returns {View<{cluster: Cluster, kept: number, jobs: Page<BriefJob>}>} */
function jobsView() {
  const headings = [">ID", "Name", "State", "Tasks done", "", "Queue", "Submitted", ">Elapsed", ">Cost"];
  /** @type {(all: string, names: string[]) => [string, string][]} */
  const choices = (all, names) => [
    ["", all],
    ...names.map((name) => /** @type {[string, string]} */ ([name, name])),
  ];
  return {
    load: (signal) => askPage("jobs", signal),
    draw({ cluster, kept, jobs }) {
      const tools = el(
        "div",
        { class: "tools" },
        searchBox("find", "Name or ID"),
        menu("state", "State", choices("all states", ["running", "queued", "succeeded", "failed", "killed"])),
        menu(
          "queue",
          "Queue",
          choices(
            "all queues",
            cluster.queues.map(({ name }) => name),
          ),
        ),
      );
      const none =
        kept === 0
          ? emptyNote("No jobs yet", "Try ", el("code", {}, "formic submit --array 1-20 -- sleep 1"))
          : emptyNote("No job matches");
      const list = jobs.total > 0 && table(headings, jobs.items.map(jobRow));
      return [
        el("h1", {}, "Jobs"),
        clusterFacts(cluster),
        el("section", { class: "card" }, kept > 0 && tools, list, !list && none, pager(jobs)),
      ];
    },
  };
}
