const TIMELINE_HINT = "Drag to zoom. Arrow keys step through the attempts; + and − zoom, and 0 shows all.";

/** @param {Attempt} attempt
 * @returns {Child[]} */
function captionOf(attempt) {
  const { count, worker, state, why, checkpoints, error } = attempt;
  const time = formatSeconds(attempt.run_s);
  if (count)
    return [
      el("strong", {}, `${counted(count, "attempt")}`),
      ` on ${worker}: ${state}, in ${time}. Zoom in to tell them apart.`,
    ];
  return [
    el("strong", {}, `Job ${attempt.job}, ${taskName(attempt)}, attempt ${attempt.attempt}`),
    ` on ${worker}, trust ${fixed(attempt.trust, 2)}: ${state}, ${time}${checkpoints ? `, ${counted(checkpoints, "checkpoint")}` : ""}.`,
    why && ` Run because ${why}.`,
    error && ` ${causeOf(error)}`,
  ];
}

/** Attempts by worker over time, to be explored by pointer or keyboard. */
class Timeline {
  /** @type {Layout} */
  #layout = { lanes: [], rows: 0, end_s: 1 };
  /** @type {[number, number] | null} The zoomed time span, or null to show everything. */
  #zoom = null;
  /** @type {{lane: Lane, bar: Bar} | null} */
  #chosen = null;
  /** @type {number | null} */
  #drag_x = null;
  #canvas = make("canvas", { tabindex: 0, role: "application", "aria-label": `Timeline. ${TIMELINE_HINT}` });
  #outline = make("div", { class: "outline", hidden: "" });
  #caption = make("p", { class: "caption", "aria-live": "polite" }, TIMELINE_HINT);
  #legend = make("ul", { class: "legend" });
  #open;
  #zoomed;

  /** @param {object} options
   * @param {[number, number] | null} [options.zoom]
   * @param {(attempt: Attempt) => void} [options.open] What a click or Enter does.
   * @param {(zoom: [number, number] | null) => void} [options.zoomed] */
  constructor({ zoom = null, open, zoomed } = {}) {
    this.#zoom = zoom;
    this.#open = open;
    this.#zoomed = zoomed;
    const tools = el(
      "div",
      { class: "tools" },
      button("Zoom in", () => this.#zoomBy(0.5)),
      button("Zoom out", () => this.#zoomBy(2)),
      button("Show all", () => this.#zoomBy(Infinity)),
    );
    const stage = make("div", { class: "stage" }, this.#canvas, this.#outline);
    const top = el("div", { class: "bar" }, this.#legend, tools);
    this.root = make("div", { class: "timeline" }, top, stage, this.#caption);
    this.#canvas.addEventListener("keydown", (event) => this.#press(event));
    this.#canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.#drag_x = event.offsetX;
      this.#canvas.setPointerCapture(event.pointerId);
    });
    this.#canvas.addEventListener("pointermove", (event) => this.#point(event));
    this.#canvas.addEventListener("pointerup", (event) => this.#release(event));
    this.#canvas.addEventListener("pointercancel", () => (this.#drag_x = null));
    new ResizeObserver(() => requestAnimationFrame(() => this.#paint())).observe(stage);
  }

  /** @param {Attempt[]} attempts
   * @param {number} origin_s
   * @param {number} now_s The time axis reaches at least this far. */
  show(attempts, origin_s, now_s) {
    this.#layout = layOut(attempts, origin_s, now_s);
    render(this.#legend, ...legendEntries(attempts));
    const before = this.#chosen;
    const lane = this.#layout.lanes.find(({ worker }) => worker === before?.lane.worker);
    const bar = lane?.bars.find(({ attempt }) => attempt.id === before?.bar.attempt.id);
    this.#chosen = lane && bar ? { lane, bar } : null;
    // The canvas has a width only once the caller has put it in the page.
    queueMicrotask(() => this.#paint());
  }

  #frame() {
    return new Frame(this.#layout, this.#canvas.clientWidth, this.#zoom ?? [0, this.#layout.end_s]);
  }

  #paint() {
    if (this.#canvas.clientWidth === 0) return;
    paintTimeline(this.#canvas, this.#frame(), this.#layout.lanes);
    if (this.#drag_x === null) this.#choose(this.#chosen);
  }

  /** @param {{left: number, top: number, width: number, height: number} | null} box */
  #frameWithOutline(box) {
    this.#outline.hidden = !box;
    for (const [side, px] of Object.entries(box ?? {})) this.#outline.style.setProperty(side, `${px}px`);
  }

  /** @param {{lane: Lane, bar: Bar} | null} chosen */
  #choose(chosen) {
    this.#chosen = chosen;
    const frame = this.#frame();
    const in_view = chosen && chosen.bar.end_s >= frame.from_s && chosen.bar.start_s <= frame.to_s;
    this.#frameWithOutline(in_view ? frame.box(chosen.lane, chosen.bar) : null);
    this.#canvas.classList.toggle("opens", Boolean(chosen && this.#open));
    if (!chosen) return render(this.#caption, TIMELINE_HINT);
    render(this.#caption, ...captionOf(chosen.bar.attempt));
  }

  /** @param {number} middle_s
   * @param {number} length_s */
  #zoomTo(middle_s, length_s) {
    const { end_s } = this.#layout;
    const shown_s = Math.max(0.005, length_s);
    const from_s = Math.max(0, Math.min(middle_s - shown_s / 2, end_s - shown_s));
    this.#zoom = shown_s >= end_s ? null : [from_s, from_s + shown_s];
    this.#paint();
    this.#zoomed?.(this.#zoom);
  }

  /** @param {number} factor */
  #zoomBy(factor) {
    const { from_s, to_s } = this.#frame();
    this.#zoomTo(this.#chosen?.bar.start_s ?? (from_s + to_s) / 2, (to_s - from_s) * factor);
  }

  /** @param {PointerEvent} event */
  #point({ offsetX: x, offsetY: y }) {
    const frame = this.#frame();
    if (this.#drag_x !== null) {
      const [left, width] = [Math.min(x, this.#drag_x), Math.abs(x - this.#drag_x)];
      return this.#frameWithOutline({ left, width, top: 0, height: frame.height - AXIS_PX });
    }
    const row = Math.floor(y / frame.row_px);
    const lane = this.#layout.lanes.find(({ first_row, rows }) => row >= first_row && row < first_row + rows);
    if (!lane || x < LABEL_PX) return this.#choose(null);
    const bars = lane.bars.filter((bar) => bar.row === row - lane.first_row);
    const { bar, gap_s } = nearestBar(bars, frame.time(x));
    this.#choose(gap_s * frame.px_per_s < 4 ? { lane, bar } : null);
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const [from_x, to_x, frame] = [this.#drag_x, event.offsetX, this.#frame()];
    this.#drag_x = null;
    if (from_x === null) return;
    const dragged_px = Math.abs(to_x - from_x);
    if (dragged_px > 5) return this.#zoomTo(frame.time((from_x + to_x) / 2), dragged_px / frame.px_per_s);
    this.#point(event);
    this.#enter();
  }

  /** Opens the chosen attempt, or zooms into a bar that stands for several. */
  #enter() {
    if (!this.#chosen) return;
    const { attempt, start_s, end_s } = this.#chosen.bar;
    if (attempt.count) this.#zoomTo((start_s + end_s) / 2, 3 * (end_s - start_s));
    else this.#open?.(attempt);
  }

  /** @param {number} lanes_down
   * @param {number} bars_right */
  #step(lanes_down, bars_right) {
    const { lanes } = this.#layout;
    if (lanes.length === 0) return;
    const { from_s, to_s } = this.#frame();
    const now = this.#chosen;
    const lane = now ? (lanes[lanes.indexOf(now.lane) + lanes_down] ?? now.lane) : lanes[0];
    const bar =
      now?.lane === lane
        ? (lane.bars[lane.bars.indexOf(now.bar) + bars_right] ?? now.bar)
        : nearestBar(lane.bars, now?.bar.start_s ?? from_s).bar;
    this.#choose({ lane, bar });
    if (bar.end_s < from_s || bar.start_s > to_s) this.#zoomTo(bar.start_s, to_s - from_s);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => this.#step(0, -1),
      ArrowRight: () => this.#step(0, 1),
      ArrowUp: () => this.#step(-1, 0),
      ArrowDown: () => this.#step(1, 0),
      "+": () => this.#zoomBy(0.5),
      "=": () => this.#zoomBy(0.5),
      "-": () => this.#zoomBy(2),
      0: () => this.#zoomBy(Infinity),
      Enter: () => this.#enter(),
    };
    const act = actions[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  }
}
