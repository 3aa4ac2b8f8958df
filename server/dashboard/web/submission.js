// The frame of a page that starts a job or a sweep.

import { path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { markFaults } from "./form.js";
import { goLater } from "./router.js";
import { failure, guarded } from "./widgets.js";

/**
 * @param {"jobs" | "sweeps"} section @param {import("./job-form.js").JobForm} job
 * @param {{verb: string, read: () => object, more?: HTMLElement, aside: HTMLElement[]}} parts
 */
export function submissionForm(section, job, { verb, read, more, aside }) {
  const request = h("pre", { tabindex: 0 });
  const details = h("details", {}, h("summary", {}, "The request as JSON"), request);
  const form = h(
    "form",
    { class: "with-aside", onsubmit: guarded(submit) },
    h("div", { class: "stack" }, job.element, more),
    h(
      "aside",
      { class: "card" },
      aside,
      job.remarks,
      h("button", { class: "primary" }, verb),
      details,
    ),
  );
  const showRequest = () => fill(request, JSON.stringify(read(), null, 2));
  details.addEventListener("toggle", showRequest);
  for (const type of ["input", "change", "click"]) form.addEventListener(type, showRequest);

  async function submit() {
    const go = goLater();
    job.stopChecking();
    try {
      const { id } = await post(`v1/${section}`, { body: read() });
      go(path`#/${section}/${id}`);
    } catch (error) {
      markFaults(job.element, error, section === "sweeps" ? "/job" : "");
      if (more) markFaults(more, error);
      fill(job.remarks, failure(error));
      /** @type {HTMLElement | null} */ (form.querySelector("[aria-invalid]"))?.focus();
    }
  }
  return form;
}
