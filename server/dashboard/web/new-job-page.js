// A new job: from nothing, or as a clone of another.

import { get, path } from "./api.js";
import { JobForm } from "./job-form.js";
import { submissionForm } from "./submission.js";
import { pageHead } from "./widgets.js";

const SECTIONS = {
  "What to predict": ["dataset", "target", "name", "positive_class", "threshold"],
  "How to train": ["epochs", "batch_size", "preset", "optimizer", "schedule"],
  "How to validate": ["validation"],
  Network: ["model"],
};

/** @param {import("./router.js").View} view */
export async function newJobPage(view) {
  const { from } = view.query;
  const original = from ? await get(path`v1/jobs/${from}`, { signal: view.signal }) : undefined;
  const job = await JobForm.open(view, SECTIONS, { spec: original?.spec });
  if (!job) return;
  view.show(
    "New job",
    pageHead(
      "New job",
      "Only the data set and the target are needed. Grey values are what the daemon will choose.",
    ),
    submissionForm("jobs", job, {
      verb: "Start training",
      read: () => job.read(),
      aside: [job.schedule.element, job.size],
    }),
  );
  if (view.query.at === "validation") job.input("/validation")?.focus();
}
