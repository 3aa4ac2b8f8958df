// A line chart with bands. Dygraphs draws it, and is never given a user's text: the legend is ours.

import { h, patch } from "./dom.js";
import { compact, figure, rounded } from "./format.js";
import { swatch } from "./widgets.js";

/** @typedef {{x: number, y: number | null | undefined, low?: number | null, high?: number | null, detail?: string}} Dot */
/** @typedef {{label: string, color: string, dots: Dot[], marks?: "joined" | "alone", markSize?: number, dashed?: boolean, headline?: number | null}} Line */
/** @typedef {[from: number, to: number] | null} Span */
/** @typedef {{xLabel: string, yLabel?: string, log?: boolean, logX?: boolean, span?: Span, ySpan?: Span, empty?: string}} Axes */

// These read well on both the light and the dark background.
const COLORS = [
  "#5b67f1",
  "#e8833a",
  "#16a38a",
  "#d9508a",
  "#3aa3dd",
  "#a56be0",
  "#b39b1c",
  "#e0524d",
  "#6fa83b",
  "#8a8fa3",
];
const GRID = "rgba(135, 140, 160, 0.18)";

/** @param {number} index */
export const colorAt = (index) => COLORS[index % COLORS.length];

/** What each key does to the span in view: how far it moves, and how much it is scaled. @type {Record<string, number[]>} */
const KEYS = {
  "+": [0, 0.5],
  "=": [0, 0.5],
  "-": [0, 2],
  ArrowLeft: [-0.25, 1],
  ArrowRight: [0.25, 1],
  0: [0, Infinity],
};

// Dygraphs sets its axis labels as HTML, which the page's policy allows only through here.
window.trustedTypes?.createPolicy("default", {
  createHTML: (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
});
Dygraph.PLUGINS.splice(Dygraph.PLUGINS.indexOf(Dygraph.Plugins.Legend), 1);

// Dygraphs would also take touches, and a phone could not scroll past a chart.
const MOUSE_ZOOM = Object.fromEntries(
  Object.entries(Dygraph.defaultInteractionModel).filter(([name]) => !name.startsWith("touch")),
);

/** Rows of an x and each line's [low, y, high]. Lines share a row, but a line may repeat an x. @param {Line[]} lines */
function rowsOf(lines, log = false) {
  /** @type {Map<number, any[]>} */
  const latest = new Map();
  /** @type {Set<any[]>} */
  const rows = new Set();
  lines.forEach(({ dots }, index) => {
    for (const { x, y, low, high } of dots) {
      if (y == null || (log && y <= 0)) continue;
      const shared = latest.get(x);
      const row = shared && !shared[index + 1] ? shared : [x, ...lines.map(() => null)];
      row[index + 1] = [low == null || (log && low <= 0) ? y : low, y, high ?? y];
      latest.set(x, row);
      rows.add(row);
    }
  });
  return [...rows].sort((a, b) => a[0] - b[0]);
}

/**
 * Round values for a logarithmic axis, where Dygraphs would label such ones as 0.09.
 * @type {import("dygraphs").dygraphs.Ticker}
 */
function logTicks(low, high, pixels, option) {
  const room = pixels / option("pixelsPerLabel");
  const decades = Math.log10(high / low);
  const stride = Math.max(1, Math.ceil(decades / room));
  const digits = [
    [1, 2, 3, 4, 5, 6, 7, 8, 9],
    [1, 2, 5],
    [1, 3],
  ].find((set) => set.length * decades * 1.2 < room) ?? [1];
  const values = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += stride)
    values.push(...digits.map((digit) => digit * 10 ** power).filter((v) => v >= low && v <= high));
  return (values.length > 1 ? values : [low, Math.sqrt(low * high), high]).map((v) => ({
    v,
    label: compact(rounded(v, 4)),
  }));
}

/** @param {boolean} log */
const axisOptions = (log) => ({
  logscale: log,
  ticker: log ? logTicks : Dygraph.numericTicks,
  axisLineColor: GRID,
  axisLabelFormatter: (/** @type {number | Date} */ value) => compact(Number(value)),
});

/** @param {Dot[]} dots @param {number} x */
const nearest = (dots, x) => dots.reduce((a, b) => (Math.abs(b.x - x) < Math.abs(a.x - x) ? b : a));

/** The line's value nearest to `x`, unless that is past its end. @param {Line} line @param {number} [x] */
function valueAt({ dots, headline }, x) {
  const last = dots.findLast((dot) => dot.y != null);
  if (!last || x === undefined) return headline ?? last?.y;
  if (x > last.x) return null;
  return nearest(dots, x).y;
}

export class Chart {
  /** @type {import("dygraphs").default | undefined} */ #graph;
  /** @type {Line[]} */ #lines = [];
  /** @type {Axes} */ #axes = { xLabel: "" };
  #plot = h("div", { class: "plot", role: "img" });
  #legend = h("ul", { class: "legend" });
  #caption = h("p", { class: "x-label" });
  #onZoom;

  /** @param {string} title @param {AbortSignal} signal @param {(span: Span) => void} [onZoom] */
  constructor(title, signal, onZoom) {
    this.#onZoom = onZoom;
    this.element = h(
      "figure",
      { class: "chart" },
      h("figcaption", {}, h("h3", {}, title), this.#legend),
      this.#plot,
      this.#caption,
    );
    this.#plot.ariaLabel = title;
    if (onZoom) {
      this.#plot.tabIndex = 0;
      this.#plot.addEventListener("keydown", (event) => this.#onKey(event));
    }
    const observer = new ResizeObserver(() =>
      this.#graph ? this.#graph.resize() : this.#render(),
    );
    observer.observe(this.#plot);
    signal.addEventListener("abort", () => {
      observer.disconnect();
      this.#clear();
    });
  }

  /** @param {Line[]} lines @param {Axes} axes */
  draw(lines, axes) {
    this.#lines = lines.filter((line) => valueAt(line) != null);
    this.#axes = axes;
    this.#render();
  }

  #clear() {
    this.#graph?.destroy();
    this.#graph = undefined;
  }

  #render() {
    const rows = rowsOf(this.#lines, this.#axes.log);
    this.#describe();
    this.#plot.dataset.empty = rows.length ? "" : (this.#axes.empty ?? "Nothing to draw yet");
    this.#plot.dataset.points = String(rows.length);
    if (!rows.length || !this.#plot.clientWidth) this.#clear();
    else if (this.#graph) this.#graph.updateOptions({ ...this.#options(rows), file: rows });
    else this.#graph = new Dygraph(this.#plot, rows, this.#options(rows));
  }

  /**
   * The legend has each line's value under the pointer, or else its headline or its last. Where
   * the y axis has a label, the caption has the dot under the pointer instead.
   * @param {number} [x]
   */
  #describe(x) {
    const { xLabel, yLabel } = this.#axes;
    const dots = this.#lines
      .flatMap((line) => (yLabel ? line.dots : []))
      .filter((dot) => dot.detail);
    const dot = x !== undefined && dots.length > 0 && nearest(dots, x);
    const pair = dot
      ? `${xLabel} ${figure(dot.x)} · ${yLabel} ${figure(dot.y)} · ${dot.detail}`
      : `${xLabel} → · ${yLabel} ↑`;
    patch(this.#caption, yLabel ? pair : [xLabel, x !== undefined && ` ${figure(x)}`]);
    patch(
      this.#legend,
      this.#lines.map((line) =>
        h(
          "li",
          {},
          swatch(line.color),
          h("span", {}, line.label),
          !yLabel && h("b", {}, figure(valueAt(line, x))),
        ),
      ),
    );
  }

  /** @param {any[][]} rows @returns {import("dygraphs").dygraphs.Options} */
  #options(rows) {
    const { log = false, logX = false, span, ySpan } = this.#axes;
    const series = this.#lines.map(({ color, marks, markSize = 3, dashed, dots }, index) => [
      `line${index}`,
      {
        color,
        drawPoints: Boolean(marks) || dots.length === 1,
        pointSize: markSize,
        strokeWidth: marks === "alone" ? 0 : dashed ? 1 : 1.75,
        strokePattern: dashed ? [4, 4] : null,
      },
    ]);
    // Dygraphs pads even a logarithmic axis linearly, to below zero, and a lone point not at all.
    const whole =
      logX || rows.length === 1 ? [rows[0][0] / 1.2, rows[rows.length - 1][0] * 1.2] : null;
    return {
      labels: ["x", ...series.map(([name]) => String(name))],
      series: Object.fromEntries(series),
      axes: {
        x: { ...axisOptions(logX), drawGrid: false, pixelsPerLabel: 60 },
        y: {
          ...axisOptions(log),
          axisLabelWidth: 54,
          pixelsPerLabel: 26,
          valueRange: ySpan ?? undefined,
        },
      },
      dateWindow: /** @type {[number, number]} */ (span ?? whole),
      customBars: true,
      connectSeparatedPoints: true,
      fillAlpha: 0.16,
      xRangePad: span || logX ? 0 : 6,
      yRangePad: 8,
      axisLabelFontSize: 11,
      gridLineColor: GRID,
      gridLineWidth: 1,
      highlightCallback: (_, x) => this.#describe(x),
      unhighlightCallback: () => this.#describe(),
      zoomCallback: (from, to) => this.#onZoom?.(this.#graph?.isZoomed("x") ? [from, to] : null),
      interactionModel: this.#onZoom ? MOUSE_ZOOM : {},
    };
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (!this.#graph || !KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const [shift, scale] = KEYS[event.key];
    const [from, to] = this.#graph.xAxisRange();
    const [first, last] = this.#graph.xAxisExtremes();
    const width = (to - from) * scale;
    const wanted = (from + to - width) / 2 + (to - from) * shift;
    const start = Math.max(first, Math.min(wanted, last - width));
    this.#onZoom?.(width < last - first ? [start, start + width] : null);
  }
}
