// Uploading a file, and the list of data sets.

import { path, upload, withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { fieldGrid, markFaults, objectInput } from "./form.js";
import { count, percent } from "./format.js";
import { linkTo } from "./links.js";
import { pagedList } from "./pager.js";
import { goLater } from "./router.js";
import { queryFields } from "./schema.js";
import {
  button,
  card,
  emptyState,
  failure,
  note,
  pageHead,
  progressBar,
  table,
  timeAgo,
} from "./widgets.js";

/** @param {import("./router.js").View} view */
export async function datasetsPage(view) {
  const uploader = uploadCard(await queryFields("post", "/v1/datasets"));
  const list = pagedList(view, "datasets", datasetTable);
  view.show(
    "Data sets",
    pageHead("Data sets", ""),
    uploader,
    h("section", { class: "card" }, list.element),
  );
}

/** @param {Api.Dataset[]} datasets */
function datasetTable(datasets) {
  if (!datasets.length)
    return emptyState("No data sets yet", "Each file that is uploaded appears here.");
  return table(
    "Data sets",
    [
      { title: "Data set", cell: (dataset) => linkTo("datasets", dataset) },
      { title: "Rows", kind: "number", cell: (dataset) => count(dataset.rows) },
      { title: "Columns", kind: "number", cell: (dataset) => count(dataset.columns.length) },
      { title: "Uploaded", kind: "number", cell: (dataset) => timeAgo(dataset.created_at) },
    ],
    datasets,
  );
}

/** @param {Api.Fields} fields */
function uploadCard(fields) {
  const options = objectInput(fields);
  const chooser = h("input", { type: "file" });
  const status = h("div", { class: "stack tight", "aria-live": "polite" });
  const element = card(
    "Upload",
    h(
      "label",
      { class: "drop" },
      h("b", {}, "Drop a file here, or choose one"),
      h("small", {}, "CSV or TSV, gzipped or not, or a NumPy .npz with x and y"),
      chooser,
    ),
    status,
    h("details", {}, h("summary", {}, "Name and reading options"), fieldGrid(options.element)),
  );

  /** @param {File} file */
  async function send(file) {
    const go = goLater();
    const query = {
      name: file.name.replace(/(\.(csv|tsv|txt|data|npz))?(\.gz)?$/i, ""),
      ...options.read(),
    };
    /** @param {number} share */
    const report = (share) =>
      fill(
        status,
        progressBar(share, "Upload"),
        note(share < 1 ? `Sending ${file.name}: ${percent(share)}` : `Reading ${file.name}…`),
      );
    chooser.disabled = true;
    report(0);
    try {
      const dataset = await upload(withQuery("v1/datasets", query), file, report);
      go(path`#/datasets/${dataset.id}`);
    } catch (error) {
      markFaults(element, error);
      element.querySelector("details")?.setAttribute("open", "");
      fill(
        status,
        failure(error),
        h(
          "div",
          {},
          button(`Send ${file.name} again`, () => send(file)),
        ),
      );
    }
    chooser.disabled = false;
    chooser.value = "";
  }

  chooser.addEventListener("change", () => chooser.files?.[0] && send(chooser.files[0]));
  return element;
}
