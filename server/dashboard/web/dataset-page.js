// One data set: how its columns and first rows were understood.

import { get, path, withQuery } from "./api.js";
import { firstRows } from "./datasets.js";
import { h } from "./dom.js";
import { count, plural, rounded, setting } from "./format.js";
import { deleteButton } from "./lifecycle.js";
import { nameOf } from "./links.js";
import { badge, card, linkButton, note, pageHead, table, timeAgo, warningList } from "./widgets.js";

const ROWS_SHOWN = 10;
const MAX_COLUMNS_SHOWN = 200;

/** @param {import("./router.js").View} view */
export async function datasetPage(view) {
  /** @type {Api.Dataset} */
  const dataset = await get(path`v1/datasets/${view.id}`, { signal: view.signal });
  const rows = await firstRows(dataset, ROWS_SHOWN, view.signal);
  const columns = dataset.columns.slice(0, MAX_COLUMNS_SHOWN);
  /** @param {string} address @param {string} [target] */
  const about = (address, target) => withQuery(address, { dataset: dataset.id, target });
  const size = `${plural(dataset.rows, "row")} · ${plural(dataset.columns.length, "column")} · `;

  view.show(
    nameOf(dataset),
    pageHead(
      nameOf(dataset),
      [size, timeAgo(dataset.created_at)],
      linkButton("Its jobs", about("#/jobs")),
      [
        deleteButton("datasets", dataset),
        linkButton("Train a model", about("#/jobs/new"), "primary"),
      ],
    ),
    h("div", { class: "stack tight" }, warningList(dataset.warnings)),
    card(
      "Columns",
      table(
        "Columns",
        [
          { title: "Name", cell: ({ name }) => name },
          { title: "Type", cell: ({ type }) => badge(type) },
          { title: "Missing", kind: "number", cell: ({ missing }) => count(missing) },
          { title: "Values", cell: valuesOf },
          {
            title: "",
            kind: "number",
            cell: ({ name }) =>
              h(
                "a",
                { href: about("#/jobs/new", name), "aria-label": `Predict ${name}` },
                "Predict this",
              ),
          },
        ],
        columns,
      ),
      columns.length < dataset.columns.length && note(`The first ${MAX_COLUMNS_SHOWN} columns.`),
    ),
    card(
      "First rows",
      table(
        "First rows",
        columns.map(({ name, type }) => ({
          title: name,
          kind: type === "number" ? "number" : undefined,
          cell: (row) => setting(row[name]),
        })),
        rows,
      ),
    ),
  );
}

/** @param {Api.Column} column */
function valuesOf({ min, max, distinct, levels }) {
  if (min == null)
    return distinct && [plural(distinct, "value"), levels && h("small", {}, levels.join(", "))];
  const ends = [min, max].map((end) =>
    typeof end === "number" ? rounded(end, 6) : end?.slice(0, 10),
  );
  return ends.join(" to ");
}
