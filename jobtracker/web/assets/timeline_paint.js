// Draws a timeline on a canvas. Attempts that fall on one pixel are drawn once, which bounds the drawing.

const AXIS_PX = 26;
const LABEL_PX = 116;
const MARGIN_PX = 12;
const TALLEST_PX = 720;

/** Outlines around (0, 0), as SVG paths. */
const MARKS = {
  failed: "M-4-2.2-2.2-4 0-1.8 2.2-4 4-2.2 1.8 0 4 2.2 2.2 4 0 1.8-2.2 4-4 2.2-1.8 0Z",
  lost: "M-4.5-3.5H4.5L0 4.5Z",
  wrong: "M-1.5-5H1.5V1.4H-1.5ZM-1.5 2.6H1.5V5H-1.5Z",
  voided: "M-5-1.5H5V1.5H-5Z",
  checkpoint: "M-3.2-3.2H3.2V3.2H-3.2Z",
  recovery: "M-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0Z",
  recheck: "M-4.5-3.6H4.5V-1H-4.5ZM-4.5 1H4.5V3.6H-4.5Z",
  backup: "M0-4.5 4.5 0 0 4.5-4.5 0Z",
  migration: "M-3.5-4.5 4.5 0-3.5 4.5Z",
};
/** The colours of bars, in the order of drawing: those that went wrong come last, so they show among any others. */
const TONES = ["succeeded", "reduce", "compared", "killed", "voided", "running", "failed", "lost", "wrong"];

/** @param {Attempt} attempt */
function toneOf({ state, reduces }) {
  return state === "succeeded" && reduces ? "reduce" : state;
}

/** When the bar has this mark, if it has: a state at its end, an origin at its start, or its last checkpoint.
 * @param {Bar} bar
 * @param {string} mark */
function markTime({ attempt, start_s, end_s }, mark) {
  if (mark === "checkpoint") return start_s + (attempt.saved_after_s ?? NaN);
  return attempt.state === mark ? end_s : attempt.origin === mark ? start_s : NaN;
}

/** Maps times and rows to pixels. */
class Frame {
  /** @param {Layout} layout
   * @param {number} width
   * @param {[number, number]} span The times at the left and right edges. */
  constructor(layout, width, [from_s, to_s]) {
    this.from_s = from_s;
    this.to_s = to_s;
    this.width = width;
    this.px_per_s = Math.max(1, width - LABEL_PX - MARGIN_PX) / (to_s - from_s);
    this.row_px = Math.min(30, Math.max(2, TALLEST_PX / layout.rows));
    this.height = Math.ceil(layout.rows * this.row_px) + AXIS_PX;
  }

  /** @param {number} at_s */
  x(at_s) {
    return LABEL_PX + (at_s - this.from_s) * this.px_per_s;
  }

  /** @param {number} x */
  time(x) {
    return this.from_s + (x - LABEL_PX) / this.px_per_s;
  }

  /** @param {Lane} lane
   * @param {Bar} bar */
  box(lane, bar) {
    const left = Math.max(LABEL_PX, this.x(bar.start_s));
    const width = Math.min(this.width - MARGIN_PX, this.x(bar.end_s)) - left;
    const top = (lane.first_row + bar.row + 0.18) * this.row_px;
    return { left, top, width: width > 3 ? width - 1 : Math.max(1, width), height: this.row_px * 0.64 };
  }

  /** @param {Lane} lane */
  barsOf(lane) {
    return lane.bars.filter((bar) => bar.end_s >= this.from_s && bar.start_s <= this.to_s);
  }
}

/** @param {CanvasRenderingContext2D} pen
 * @param {Frame} frame */
function paintAxis(pen, frame) {
  const least_s = 90 / frame.px_per_s;
  const steps = [
    0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600,
  ];
  const step_s = [...steps, 1800].find((step) => step >= least_s) ?? 3600 * Math.ceil(least_s / 3600);
  const decimals = Math.ceil(-Math.log10(step_s));
  pen.textAlign = "center";
  for (let tick = Math.ceil(frame.from_s / step_s); tick * step_s <= frame.to_s; ++tick) {
    const at_s = tick * step_s;
    const x = Math.round(frame.x(at_s));
    pen.fillStyle = colour("line");
    pen.fillRect(x, 0, 1, frame.height - AXIS_PX + 4);
    pen.fillStyle = colour("faint");
    const label = step_s < 1 ? `${at_s.toFixed(decimals)} s` : formatSeconds(at_s);
    pen.fillText(label, Math.min(x, frame.width - pen.measureText(label).width / 2), frame.height - 10);
  }
}

/** @param {CanvasRenderingContext2D} pen
 * @param {Frame} frame
 * @param {Lane[]} lanes */
function paintLabels(pen, frame, lanes) {
  const [line, text] = [colour("line"), colour("text")];
  let free_y = 6;
  pen.textAlign = "left";
  for (const { worker, first_row, rows } of lanes) {
    pen.fillStyle = line;
    if (frame.row_px > 6) pen.fillRect(0, Math.round((first_row + rows) * frame.row_px), frame.width, 1);
    const y = (first_row + rows / 2) * frame.row_px;
    if (y < free_y) continue;
    free_y = y + 14;
    pen.fillStyle = text;
    pen.fillText(
      worker.length > 16 ? `${worker.slice(0, 9)}…${worker.slice(-6)}` : worker,
      0,
      y,
      LABEL_PX - 10,
    );
  }
}

/** @param {CanvasRenderingContext2D} pen
 * @param {Frame} frame
 * @param {Lane[]} lanes */
function paintBars(pen, frame, lanes) {
  const shown = lanes.map((lane) => frame.barsOf(lane));
  for (const tone of TONES) {
    pen.fillStyle = colour(`bar-${tone}`);
    lanes.forEach((lane, i) => {
      /** @type {number[]} */
      const painted = [];
      for (const bar of shown[i]) {
        if (toneOf(bar.attempt) !== tone) continue;
        const { left, top, width, height } = frame.box(lane, bar);
        if (left + width < painted[bar.row] + 0.5) continue;
        painted[bar.row] = left + width;
        pen.fillRect(left, top, width, height);
      }
    });
  }
}

/** @param {CanvasRenderingContext2D} pen
 * @param {Frame} frame
 * @param {Lane[]} lanes */
function paintMarks(pen, frame, lanes) {
  const scale = Math.min(1, Math.max(0.45, frame.row_px / 18));
  pen.strokeStyle = colour("card");
  pen.lineWidth = 2;
  pen.lineJoin = "round";
  for (const [name, outline] of Object.entries(MARKS).reverse()) {
    const path = new Path2D(outline);
    pen.fillStyle = colour(`mark-${name}`);
    for (const lane of lanes) {
      /** @type {number[]} */
      const painted = [];
      for (const bar of lane.bars) {
        const at_s = markTime(bar, name);
        if (!(at_s >= frame.from_s && at_s <= frame.to_s)) continue;
        const { left, top, width, height } = frame.box(lane, bar);
        const inset = Math.min(7, width / 2);
        const x = Math.max(left + inset, Math.min(frame.x(at_s), left + width - inset));
        if (Math.abs(x - painted[bar.row]) < 8 * scale) continue;
        painted[bar.row] = x;
        pen.save();
        pen.transform(scale, 0, 0, scale, x, top + height / 2);
        pen.stroke(path);
        pen.fill(path);
        pen.restore();
      }
    }
  }
}

/** @param {HTMLCanvasElement} canvas
 * @param {Frame} frame
 * @param {Lane[]} lanes */
function paintTimeline(canvas, frame, lanes) {
  canvas.width = frame.width * devicePixelRatio;
  canvas.height = frame.height * devicePixelRatio;
  canvas.style.height = `${frame.height}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";
  paintAxis(pen, frame);
  paintLabels(pen, frame, lanes);
  paintBars(pen, frame, lanes);
  paintMarks(pen, frame, lanes);
}

/** A legend of the colours and marks that these attempts have.
 * @param {Attempt[]} attempts */
function legendEntries(attempts) {
  const present = new Set();
  for (const attempt of attempts)
    present
      .add(toneOf(attempt))
      .add(attempt.origin)
      .add(attempt.checkpoints && "checkpoint");
  /** @type {(label: string, tone: string, mark?: string) => Child} */
  const entry = (label, tone, mark = "M-6-4H6V4H-6Z") => {
    const canvas = make("canvas", { width: 24, height: 24 });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.transform(2, 0, 0, 2, 12, 12);
    pen.fillStyle = colour(tone);
    pen.fill(new Path2D(mark));
    return el("li", {}, canvas, label);
  };
  return [
    ...TONES.filter((tone) => !(tone in MARKS)).map(
      (tone) => present.has(tone) && entry(tone === "reduce" ? "succeeded (reduce)" : tone, `bar-${tone}`),
    ),
    ...Object.entries(MARKS).map(([name, mark]) => present.has(name) && entry(name, `mark-${name}`, mark)),
  ];
}
