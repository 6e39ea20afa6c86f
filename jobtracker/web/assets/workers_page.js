/** Below this, a worker fails about one task in five, or more. */
const POOR_TRUST = 0.8;
const DEFAULT_SPAN_S = "600";

/** One figure's line, broken where it is not known: while a worker is lost, or the JobTracker was down.
 * @param {Sample[]} samples
 * @param {"trust" | "slots_used" | "cpu" | "memory"} key
 * @param {number} now_s */
function samplePoints(samples, key, now_s) {
  return samples.flatMap((sample, i) => {
    const longest_gap_s = i > 0 && now_s - samples[i - 1].at_s > 590 ? 300 : 10;
    const point = { x: sample.at_s, y: sample.state === "lost" && key !== "trust" ? NaN : sample[key] };
    return i > 0 && sample.at_s - samples[i - 1].at_s > longest_gap_s
      ? [{ x: sample.at_s, y: NaN }, point]
      : [point];
  });
}

/** @param {Sample[]} samples
 * @param {number} now_s
 * @returns {Line[]} */
function workerLines(samples, now_s) {
  /** @type {(label: string, tone: string, key: "trust" | "slots_used" | "cpu" | "memory") => Line} */
  const line = (label, tone, key) => ({
    label,
    colour: colour(tone),
    width: key === "trust" ? 2.5 : 1,
    points: samplePoints(samples, key, now_s),
  });
  /** @type {(label: string, tone: string, key: "outages" | "wrong_results", mark: Line["mark"]) => Line[]} */
  const events = (label, tone, key, mark) => {
    const points = samples
      .filter((sample) => sample[key] > 0)
      .map(({ at_s, trust }) => ({ x: at_s, y: trust }));
    return points.length > 0 ? [{ label, colour: colour(tone), mark, points }] : [];
  };
  return [
    line("trust", "accent", "trust"),
    line("slots in use", "series-2", "slots_used"),
    line("host CPU", "series-1", "cpu"),
    line("host memory", "faint", "memory"),
    ...events("outage", "warn", "outages", "triangle"),
    ...events("wrong result", "bad", "wrong_results", "crossRot"),
  ];
}

/** @param {WorkerInfo} worker
 * @param {Node} plot */
function workerCard(worker, plot) {
  const {
    name,
    state,
    trust,
    running,
    slots,
    host,
    price,
    caught,
    checked_results,
    wrong_results,
    jobs_in_doubt,
  } = worker;
  const is_poor = Number(fixed(trust, 2)) < POOR_TRUST;
  const about = `${host} · ${running} running · ${counted(slots, "slot")} · price ${price}`;
  const checks = `${counted(checked_results, "result")} rechecked, ${formatCount(wrong_results)} wrong`;
  const doubts = jobs_in_doubt.flatMap((id, i) => [
    i === 0 ? " · in doubt: " : ", ",
    el("a", { href: `#/jobs/${id}` }, `job ${id}`),
  ]);
  const marks = el(
    "span",
    { class: "badges" },
    badge(state),
    caught && badge("caught", "failed"),
    is_poor && badge("poor trust", "failed"),
  );
  return el(
    "section",
    { key: name, class: "card worker", "aria-label": name },
    el(
      "div",
      { class: "bar" },
      el(
        "div",
        {},
        el("h2", {}, name, marks),
        el("p", { class: "faint" }, about),
        checked_results + wrong_results + doubts.length > 0 && el("p", { class: "faint" }, checks, ...doubts),
      ),
      el("p", { class: "trust" }, el("strong", { class: is_poor && "bad" }, fixed(trust, 2)), " trust"),
    ),
    plot,
  );
}

/** @returns {View<{now_s: number, known: number, workers: Page<WorkerInfo>}>} */
function workersView() {
  /** @type {Map<string, ReturnType<typeof sharePlot>>} */
  const plots = new Map();
  const span = () => chosen("span_s") || DEFAULT_SPAN_S;
  return {
    load: (signal) => askPage("workers", signal, { span_s: span() }),
    draw({ now_s, known, workers }) {
      for (const [name, plot] of plots) {
        if (workers.items.some((worker) => worker.name === name)) continue;
        plot.destroy();
        plots.delete(name);
      }
      const cards = workers.items.map((worker) => {
        const plot =
          plots.get(worker.name) ?? sharePlot(`Trust and load of ${worker.name} over time`, formatClock);
        plots.set(worker.name, plot);
        // The axis starts at the first sample, so that a young cluster's lines fill it.
        const from_s = Math.min(now_s - 30, ...workers.items.map(({ samples }) => samples[0]?.at_s ?? now_s));
        plot.show(workerLines(worker.samples, now_s), [from_s, now_s]);
        return workerCard(worker, plot.root);
      });
      const spans = menu(
        "span_s",
        "Time shown",
        [
          ["", "Last 10 minutes"],
          ["120", "Last 2 minutes"],
          ["3600", "Last hour"],
          ["86400", "Last day"],
        ],
        "",
      );
      const none =
        known === 0
          ? emptyNote("No worker has joined", "Start one with ", el("code", {}, "formic tasktracker"))
          : emptyNote("No worker matches");
      return [
        el(
          "header",
          { class: "bar" },
          el("h1", {}, "Workers"),
          el("div", { class: "tools" }, searchBox("find", "Name or host"), spans),
        ),
        el(
          "p",
          { class: "faint" },
          "Those caught giving wrong results come first, then the least trusted. Trust is a worker's chance to finish a task, learned from its past.",
        ),
        cards.length === 0 && el("section", { class: "card" }, none),
        el("div", { class: "grid" }, ...cards),
        pager(workers),
      ];
    },
  };
}
