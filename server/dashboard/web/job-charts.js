// A job's curves, which zoom together.

import { download, path } from "./api.js";
import { Chart, colorAt } from "./chart.js";
import { CurveView, dotsOf, lossDots } from "./curves.js";
import { h } from "./dom.js";
import { metricName } from "./job-facts.js";
import { nameOf } from "./links.js";
import { button } from "./widgets.js";

export class JobCharts {
  #curves;
  #loss;
  #metric;
  #rate;
  #gradient;

  /** @param {import("./router.js").View} view @param {Api.Job} job @param {() => void} refresh */
  constructor(view, job, refresh) {
    this.#curves = new CurveView(view, refresh);
    const titles = ["Loss", metricName(job), "Learning rate", "Gradient norm"];
    const charts = titles.map((title) => new Chart(title, view.signal, this.#curves.zoom));
    [this.#loss, this.#metric, this.#rate, this.#gradient] = charts;
    this.#metric.element.hidden = !job.spec.validation;
    const save = () =>
      download(path`v1/jobs/${job.id}/history`, { format: "csv" }, `${nameOf(job)}.csv`);
    this.element = h(
      "section",
      { class: "card", "aria-label": "Curves" },
      this.#curves.toolbar([], button("Download CSV", save)),
      h("div", { class: "tall" }, this.#loss.element),
      h(
        "div",
        { class: "columns" },
        charts.slice(1).map((chart) => chart.element),
      ),
    );
  }

  /** @param {Api.Job} job */
  async update(job) {
    const axes = {
      ...this.#curves.axes,
      empty: job.state === "queued" ? "Waiting for a worker" : undefined,
    };
    const [[steps], [epochs]] = await Promise.all([
      this.#curves.fetch([job.id], "step"),
      this.#curves.fetch([job.id], "epoch"),
    ]);
    const training = { label: "Training", color: colorAt(0) };
    const validation = { label: "Validation", color: colorAt(1) };
    const metric = job.spec.task === "regression" ? "validation_r2" : "validation_accuracy";
    this.#loss.draw(
      [
        { ...training, dots: lossDots(steps) },
        { ...validation, dots: dotsOf(epochs, "validation_loss") },
      ],
      axes,
    );
    // An epoch's accuracy knows nothing of what moves the served model's labels.
    const label =
      job.spec.threshold || job.spec.class_weights ? "Of the likeliest class" : "Validation";
    this.#metric.draw([{ ...validation, label, dots: dotsOf(epochs, metric) }], {
      ...axes,
      log: false,
    });
    this.#rate.draw([{ label: "", color: colorAt(2), dots: dotsOf(steps, "learning_rate") }], {
      ...axes,
      log: false,
    });
    this.#gradient.draw([{ label: "", color: colorAt(3), dots: dotsOf(steps, "grad_norm") }], axes);
  }
}
