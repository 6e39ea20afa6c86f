// The report of `formic simulate`.

/** @type {Record<string, string>} The title of each figure. In a result, the figures that count attempts are under `attempts`. */
const FIGURE_TITLES = {
  makespan_s: "Makespan (s)",
  mean_response_s: "Mean response (s)",
  lost_work_s: "Lost work (s)",
  cost: "Cost",
  failed: "Failed attempts",
  lost: "Lost attempts",
  failed_jobs: "Failed jobs",
  refused_jobs: "Refused jobs",
  late_tasks: "Late tasks",
  migrations: "Migrations",
  interference: "Interference",
  wrong_accepted: "Wrong results accepted",
  wrong_caught: "Wrong results caught",
  recheck_s: "Rechecks (s)",
  checkpoint_s: "Checkpoints (s)",
  succeeded: "Succeeded attempts",
  killed: "Killed attempts",
};
/** Of the other figures, less is better. */
const NEUTRAL_FIGURES = ["migrations", "wrong_caught", "recheck_s", "checkpoint_s", "succeeded", "killed"];
/** The best policy is the one with the least of these, by the first in which the policies differ. */
const RANKED_FIGURES = ["failed_jobs", "wrong_accepted", "refused_jobs", "mean_response_s", "makespan_s"];

/** @param {Figures | null} figures
 * @param {string} name */
function figureOf(figures, name) {
  return Number(figures?.attempts[name] ?? figures?.[name] ?? 0);
}

/** @param {Result} result */
function pointOf(result) {
  return Object.values(result.sweep).join(", ");
}

/** The command line's table, with the best at each point of the sweep marked.
 * @param {Study} study */
function resultsTable({ results, cells: [names, ...rows] }) {
  const policy_column = Object.keys(results[0].sweep).length;
  /** The rows among `rivals` that show the least in a column.
   * @type {(rivals: number[], column: number) => number[]} */
  const least = (rivals, column) => {
    const values = rivals.map((row) => parseFloat(rows[row][column]));
    return rivals.filter((_, i) => values[i] === Math.min(...values));
  };
  const ranked = RANKED_FIGURES.map((name) => names.lastIndexOf(name)).filter(
    (column) => column > policy_column,
  );
  const body = rows.map((cells, row) => {
    const rivals = results.flatMap((result, other) =>
      pointOf(result) === pointOf(results[row]) ? [other] : [],
    );
    const wins = (/** @type {number[]} */ best) => best.includes(row) && best.length < rivals.length;
    const marked = cells.map((text, column) => {
      if (column < policy_column) return text;
      if (column === policy_column)
        return el(
          "span",
          { class: "badges" },
          el("strong", {}, text),
          wins(ranked.reduce(least, rivals)) && badge("best", "succeeded"),
        );
      const is_judged = names[column] in FIGURE_TITLES && !NEUTRAL_FIGURES.includes(names[column]);
      const [mean, margin] = text.split(" ± ");
      return el(
        "span",
        {},
        el("span", { class: is_judged && wins(least(rivals, column)) && "best" }, mean),
        margin && faint(` ± ${margin}`),
      );
    });
    return { key: row, cells: marked };
  });
  const headings = names.map((name, column) =>
    column < policy_column ? name : column === policy_column ? "Policy" : `>${FIGURE_TITLES[name] ?? name}`,
  );
  return table(headings, body);
}

/** @param {Result[]} results
 * @param {[string, string]} figure */
function figureCard(results, [name, title]) {
  const points = [...new Set(results.map(pointOf))];
  const series = [...new Set(results.map(({ policy }) => policy))].map((label, i) => {
    const own = new Map(results.filter(({ policy }) => policy === label).map((one) => [pointOf(one), one]));
    return {
      label,
      colour: seriesColour(i),
      means: points.map((point) => (own.has(point) ? figureOf(own.get(point) ?? null, name) : NaN)),
      margins: points.map((point) => figureOf(own.get(point)?.ci95 ?? null, name)),
    };
  });
  const axis = Object.keys(results[0].sweep).join(", ");
  return card(title, comparisonPlot(`${title} by policy`, axis, points, series));
}

/** The policies' timelines, all on one time scale.
 * @param {Study} study */
function timelineCards({ timelines, results: [first] }) {
  const ends = timelines.map(({ bars }) => layOut(bars, 0, 0).end_s);
  const settings = Object.entries(first.sweep).map(([key, value]) => `, ${key} = ${value}`);
  return timelines.map(({ policy, bars }) => {
    const timeline = new Timeline();
    timeline.show(bars, 0, Math.max(...ends));
    return card(`${policy}${settings.join("")}${first.seeds > 1 ? ", first seed" : ""}`, timeline.root);
  });
}

/** @param {Study} study
 * @returns {Child[]} */
function studyPage(study) {
  const { results, scenario, live } = study;
  const { seeds } = results[0];
  const figures = Object.entries(FIGURE_TITLES).filter(
    ([name]) => !["succeeded", "killed"].includes(name) && results.some((one) => figureOf(one, name) !== 0),
  );
  const runs = seeds > 1 ? `means over ${seeds} seeds, with 95% confidence intervals` : "one run of each";
  const rule =
    "The least of each figure is in green. The best policy has the fewest failed jobs, accepted wrong results and " +
    "refused jobs, and then the shortest response. Means are compared, so a lead within the intervals may be chance.";
  return [
    el(
      "header",
      {},
      el("h1", {}, "Policies compared"),
      el("p", { class: "faint" }, `${scenario} · ${live ? "real processes" : "simulated"} · ${runs}`),
    ),
    el(
      "section",
      { class: "card" },
      resultsTable(study),
      results.length > 1 && el("p", { class: "faint legend" }, rule),
    ),
    el("div", { class: "grid small" }, ...figures.map((figure) => figureCard(results, figure))),
    ...timelineCards(study),
  ];
}
