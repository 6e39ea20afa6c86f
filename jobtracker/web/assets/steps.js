// A job's graph. The stages of a loop are one step, with its rounds.

const MOST_DRAWN_STEPS = 40;
const STEPS_PER_PAGE = 20;
const NODE = { width: 196, height: 74, gap_x: 44, gap_y: 18, margin: 4 };
const LOOP_PX = 30;
/** A wider graph scrolls, since it would be too small to read if it were shrunk to fit. */
const MOST_FITTED_PX = 1700;

/** @param {Step} step */
function stepCount({ done, tasks, unlisted }) {
  if (tasks === 0 && !unlisted) return "no tasks";
  return `${formatCount(done)} / ${unlisted ? "?" : formatCount(tasks)}`;
}

/** @param {Step} step */
function stepShare({ done, tasks, state }) {
  return tasks === 0 ? Number(state === "done") : done / tasks;
}

/** Each step goes one column right of the earlier steps that it comes after.
 * @param {Step[]} steps */
function placeSteps(steps) {
  /** @type {number[][]} */
  const [columns, heights] = [[], []];
  return steps.map(({ after }, position) => {
    const column =
      Math.max(-1, ...after.filter((other) => other < position).map((other) => columns[other])) + 1;
    columns.push(column);
    heights[column] = (heights[column] ?? 0) + 1;
    const x = NODE.margin + column * (NODE.width + NODE.gap_x);
    return { x, y: LOOP_PX + (heights[column] - 1) * (NODE.height + NODE.gap_y) };
  });
}

/** @param {Step} step
 * @param {{x: number, y: number}} place
 * @param {boolean} is_known Whether all of the job's attempts have been read. */
function stepNode(step, { x, y }, is_known) {
  const { name, rounds, time_s, input_bytes, output_bytes } = step;
  const letters = [...name];
  const has_run = is_known && rounds > 0;
  const times = has_run
    ? ` · ${formatSeconds(time_s)}${rounds > 1 ? ` · ${formatCount(rounds)} rounds` : ""}`
    : "";
  const has_bytes = has_run && input_bytes + output_bytes > 0;
  const bytes =
    input_bytes > 0
      ? `${formatBytes(input_bytes)} → ${formatBytes(output_bytes)}`
      : `→ ${formatBytes(output_bytes)}`;
  const bar = { x: 10, y: 29, height: 4, rx: 2 };
  return el(
    "g",
    {
      class: `node ${step.state}${is_known && step.critical ? " critical" : ""}`,
      transform: `translate(${x} ${y})`,
    },
    el("title", {}, `${name}: ${step.state}`),
    el("rect", { class: "frame", width: NODE.width, height: NODE.height, rx: 6 }),
    el(
      "text",
      { class: "label", x: 10, y: 20 },
      letters.length > 22 ? `${letters.slice(0, 21).join("")}…` : name,
    ),
    el("rect", { ...bar, class: "track", width: NODE.width - 20 }),
    el("rect", { ...bar, class: "fill", width: (NODE.width - 20) * stepShare(step) }),
    el("text", { x: 10, y: 49 }, `${stepCount(step)}${times}`),
    el("text", { x: 10, y: 65 }, step.state === "done" && has_bytes ? bytes : step.state),
  );
}

/** @param {Step[]} steps
 * @param {boolean} is_known */
function stepGraph(steps, is_known) {
  const places = placeSteps(steps);
  const critical = steps.flatMap((step, position) => (is_known && step.critical ? [position] : []));
  const edges = steps.flatMap(({ after }, to) =>
    after.map((from) => {
      const [start, end, middle] = [places[from], places[to], NODE.height / 2];
      if (from > to) {
        const [x0, x1, top] = [
          start.x + NODE.width / 2,
          end.x + NODE.width / 2,
          Math.min(start.y, end.y) - LOOP_PX,
        ];
        return el("path", {
          class: "edge loop",
          d: `M${x0} ${start.y}C${x0} ${top} ${x1} ${top} ${x1} ${end.y}m-2-8 2 8 7-4`,
        });
      }
      const [x0, y0, y1] = [start.x + NODE.width, start.y + middle, end.y + middle];
      // An edge that passes other columns bends through the gap below their row.
      const sag = end.x - x0 > NODE.gap_x ? middle + NODE.gap_y + 12 : 0;
      const d = `M${x0} ${y0}C${x0 + 22} ${y0 + sag} ${end.x - 22} ${y1 + sag} ${end.x} ${y1}${sag > 0 ? "" : "m-6-4 6 4-6 4"}`;
      const is_critical = critical.includes(from) && critical[critical.indexOf(from) + 1] === to;
      return el("path", { class: `edge${is_critical ? " critical" : ""}`, d });
    }),
  );
  const width = Math.max(...places.map(({ x }) => x)) + NODE.width + NODE.margin;
  const height = Math.max(...places.map(({ y }) => y)) + NODE.height + NODE.gap_y;
  const nodes = steps.map((step, position) => stepNode(step, places[position], is_known));
  const svg = el(
    "svg",
    {
      class: width <= MOST_FITTED_PX ? "graph fitted" : "graph",
      viewBox: `0 0 ${width} ${height}`,
      width,
      height,
      role: "img",
      "aria-label": "The job's graph",
    },
    ...edges,
    ...nodes,
  );
  return el("div", { class: "scroll" }, svg);
}

/** @param {Step[]} steps
 * @param {number} position
 * @param {boolean} is_known */
function stepRow(steps, position, is_known) {
  const step = steps[position];
  const has_run = is_known && step.rounds > 0;
  const after = step.after.slice(0, 3).map((other) => steps[other].name);
  const cells = [
    el("span", { class: "name" }, step.name, step.rounds > 1 && faint(` × ${formatCount(step.rounds)}`)),
    el(
      "span",
      { class: "badges" },
      badge(step.state),
      has_run && step.critical && badge("critical path", "critical"),
      step.unrepeatable && badge("not repeatable", "lost"),
    ),
    meter(stepShare(step), stepCount(step), step.state),
    has_run && formatSeconds(step.time_s),
    has_run && step.input_bytes > 0 && formatBytes(step.input_bytes),
    has_run && step.output_bytes > 0 && formatBytes(step.output_bytes),
    el(
      "span",
      { class: "name" },
      after.join(", "),
      step.after.length > 3 && ` and ${formatCount(step.after.length - 3)} more`,
    ),
    step.error
      ? el("pre", { class: "cause" }, causeOf(step.error))
      : el("span", { class: "name" }, step.output),
  ];
  return { key: position, cells };
}

/** @param {JobState} state */
function stepsCard({ job: { steps }, read_so_far }) {
  const is_known = read_so_far === null;
  const [words, which] = [chosen("step").trim().toLowerCase(), chosen("steps")];
  const found = steps.flatMap(({ name, state, critical }, position) => {
    const is_wanted = which === "" || which === state || (which === "critical" && critical);
    return is_wanted && name.toLowerCase().includes(words) ? [position] : [];
  });
  const page = pageOf(found, STEPS_PER_PAGE, "steps_page");
  const states = ["critical", "running", "failed", "waiting", "done"];
  const tools = el(
    "div",
    { class: "tools" },
    searchBox("step", "Step", "steps_page"),
    menu(
      "steps",
      "Steps",
      [["", "all steps"], ...states.map((state) => /** @type {[string, string]} */ ([state, state]))],
      "steps_page",
    ),
    faint(counted(found.length, "step")),
  );
  const headings = ["Step", "State", "Tasks done", ">Time", ">Read", ">Written", "After", "Output or error"];
  const has_loop = steps.some(({ after }, position) => after.some((other) => other > position));
  const legend =
    steps.length > MOST_DRAWN_STEPS
      ? `A graph of more than ${MOST_DRAWN_STEPS} steps is not drawn.`
      : `Heavy lines are the critical path: the chain of steps that ended last.${has_loop ? " A dashed line closes a loop, whose steps add up their rounds." : ""}`;
  return card(
    "Steps",
    steps.length <= MOST_DRAWN_STEPS && stepGraph(steps, is_known),
    el("p", { class: "faint legend" }, legend),
    steps.length > STEPS_PER_PAGE && tools,
    table(
      headings,
      page.items.map((position) => stepRow(steps, position, is_known)),
    ),
    pager(page, "steps_page"),
  );
}
