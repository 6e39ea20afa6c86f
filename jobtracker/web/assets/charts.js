// Plots, drawn by Chart.js in the present theme.

const SERIES_COLOURS = 8;

/** @param {number} index */
function seriesColour(index) {
  return colour(`series-${index % SERIES_COLOURS}`);
}

/** Frees the plots of the page that is being left, and applies the theme's colours. */
function resetCharts() {
  for (const chart of Object.values(Chart.instances)) chart.destroy();
  Chart.defaults.animation = false;
  Chart.defaults.maintainAspectRatio = false;
  Chart.defaults.color = colour("faint");
  Chart.defaults.borderColor = colour("line");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.plugins.legend.position = "bottom";
  Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 12, boxHeight: 2 });
}

/** @param {string} description The plot's text for screen readers. */
function plotFrame(description) {
  const canvas = make("canvas", { role: "img", "aria-label": description });
  return { canvas, root: make("div", { class: "plot" }, canvas) };
}

/** @typedef {{label: string, colour: string, points: {x: number, y: number}[], width?: number, dotted?: boolean,
 *   mark?: "triangle" | "crossRot"}} Line With a `mark`, the points are events, and are not joined. */

/** Round times of the reader's clock within a span, four at most.
 * @param {[number, number]} span */
function clockTicks([from_s, to_s]) {
  const step_s =
    [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800].find((step) => 4 * step >= to_s - from_s) ??
    21600;
  const zone_s = new Date().getTimezoneOffset() * 60;
  const first_s = Math.ceil((from_s - zone_s) / step_s) * step_s + zone_s;
  const ticks = Array.from({ length: Math.floor((to_s - first_s) / step_s) + 1 }, (_, i) => ({
    value: first_s + i * step_s,
  }));
  return { ticks, has_seconds: step_s < 60 };
}

/** Lines of values from 0 to 1 over time.
 * @param {string} description
 * @param {(x: number) => string} formatTime */
function sharePlot(description, formatTime) {
  const { canvas, root } = plotFrame(description);
  /** @type {ReturnType<typeof clockTicks> | undefined} */
  let clock;
  const chart = new Chart(canvas, {
    type: "line",
    data: { datasets: /** @type {import("chart.js").ChartDataset<"line">[]} */ ([]) },
    options: {
      parsing: false,
      interaction: { mode: "nearest", intersect: false },
      plugins: { tooltip: { callbacks: { title: ([item]) => formatTime(item.parsed.x) } } },
      scales: {
        x: {
          type: "linear",
          afterBuildTicks: (axis) => clock && (axis.ticks = clock.ticks),
          grid: { display: false },
          ticks: {
            maxTicksLimit: 6,
            maxRotation: 0,
            includeBounds: false,
            callback: (x) => (clock ? formatClock(Number(x), clock.has_seconds) : formatTime(Number(x))),
          },
        },
        y: { min: 0, max: 1, ticks: { stepSize: 0.25, callback: (y) => Number(y).toFixed(2) } },
      },
    },
  });
  /** @param {Line[]} lines
   * @param {[number, number]} [span] Makes the axis a clock, between these Unix times. */
  function show(lines, span) {
    clock = span && clockTicks(span);
    Object.assign(chart.options.scales?.x ?? {}, { min: span?.[0], max: span?.[1] });
    lines.forEach((line, i) => {
      // The same object is kept, since it carries whether the reader has hidden the line.
      chart.data.datasets[i] = Object.assign(chart.data.datasets[i] ?? {}, {
        label: visible(line.label),
        data: line.points,
        borderColor: line.colour,
        backgroundColor: line.colour,
        borderWidth: line.width ?? 2,
        pointRadius: line.mark ? 6 : line.dotted ? 2 : 0,
        pointStyle: line.mark ?? "circle",
        showLine: !line.mark,
        order: line.mark ? 0 : 1,
        clip: 8,
      });
    });
    chart.data.datasets.length = lines.length;
    chart.update();
  }
  return { root, show, destroy: () => chart.destroy() };
}

/** @typedef {{label: string, colour: string, means: number[], margins: number[]}} Estimates */

/** Draws each value's confidence interval.
 * @param {Estimates[]} series
 * @returns {import("chart.js").Plugin} */
function whiskers(series) {
  return {
    id: "whiskers",
    afterDatasetsDraw(chart) {
      const { ctx, scales } = chart;
      ctx.strokeStyle = colour("text");
      ctx.lineWidth = 1;
      series.forEach(({ means, margins }, set) => {
        if (!chart.isDatasetVisible(set)) return;
        chart.getDatasetMeta(set).data.forEach(({ x }, i) => {
          if (margins[i] === 0) return;
          const low = scales.y.getPixelForValue(Math.max(0, means[i] - margins[i]));
          const high = scales.y.getPixelForValue(means[i] + margins[i]);
          ctx.stroke(new Path2D(`M${x - 4} ${low}h8m-4 0V${high}m-4 0h8`));
        });
      });
    },
  };
}

/** Bars side by side, or lines if there are several points to compare them at.
 * @param {string} description
 * @param {string} axis The title of the x axis.
 * @param {string[]} points
 * @param {Estimates[]} series */
function comparisonPlot(description, axis, points, series) {
  const { canvas, root } = plotFrame(description);
  const tops = series.flatMap(({ means, margins }) => means.map((mean, i) => mean + margins[i]));
  const datasets = series.map((one) => ({
    label: one.label,
    data: one.means,
    borderColor: one.colour,
    backgroundColor: one.colour,
    borderWidth: points.length > 1 ? 2 : 0,
    barPercentage: 0.7,
  }));
  new Chart(canvas, {
    type: points.length > 1 ? "line" : "bar",
    data: { labels: points, datasets },
    options: {
      scales: {
        x: { display: axis !== "", title: { display: true, text: axis }, grid: { display: false } },
        y: { beginAtZero: true, suggestedMax: Math.max(...tops), ticks: { maxTicksLimit: 6 } },
      },
    },
    plugins: [whiskers(series)],
  });
  return root;
}
