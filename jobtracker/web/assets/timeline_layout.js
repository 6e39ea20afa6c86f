// Where each attempt goes in a timeline: a lane for each worker, with a row for each attempt that it runs at once.

/** @typedef {{attempt: Attempt, start_s: number, end_s: number, row: number}} Bar Times count from the origin. */
/** @typedef {{worker: string, bars: Bar[], first_row: number, rows: number}} Lane Bars sorted by start. */
/** @typedef {{lanes: Lane[], rows: number, end_s: number}} Layout */

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {Attempt[]} attempts */
function groupByWorker(attempts) {
  /** @type {Map<string, Attempt[]>} */
  const groups = new Map();
  for (const attempt of attempts) {
    if (!groups.get(attempt.worker)?.push(attempt)) groups.set(attempt.worker, [attempt]);
  }
  return [...groups].sort(([one], [other]) => byName(one, other));
}

/** Gives each bar the first row that is free, and returns how many that takes.
 * @param {Bar[]} bars Sorted by start. */
function stackBars(bars) {
  /** @type {number[]} */
  const ends = [];
  for (const bar of bars) {
    // A worker is sent its next task a little before the last one ends.
    const slack_s = 0.005 + (bar.end_s - bar.start_s) / 20;
    const free = ends.findIndex((end_s) => end_s <= bar.start_s + slack_s);
    bar.row = free < 0 ? ends.length : free;
    ends[bar.row] = bar.end_s;
  }
  return ends.length;
}

/** @param {Attempt[]} attempts
 * @param {number} origin_s
 * @param {number} now_s
 * @returns {Layout} */
function layOut(attempts, origin_s, now_s) {
  let rows = 0;
  let last_s = Math.max(0.001, now_s - origin_s);
  const lanes = groupByWorker(attempts).map(([worker, own]) => {
    const bars = own.map((attempt) => {
      const start_s = attempt.started_s - origin_s;
      const end_s = start_s + attempt.run_s;
      last_s = Math.max(last_s, end_s);
      return { attempt, start_s, end_s, row: 0 };
    });
    bars.sort((one, other) => one.start_s - other.start_s);
    const lane = { worker, bars, first_row: rows, rows: stackBars(bars) };
    rows += lane.rows;
    return lane;
  });
  return { lanes, rows, end_s: last_s };
}

/** The bar nearest to a time, and how far off it is.
 * @param {Bar[]} bars Not empty.
 * @param {number} at_s */
function nearestBar(bars, at_s) {
  const gap = (/** @type {Bar} */ bar) => Math.max(0, bar.start_s - at_s, at_s - bar.end_s);
  const bar = bars.reduce((best, other) => (gap(other) <= gap(best) ? other : best));
  return { bar, gap_s: gap(bar) };
}
