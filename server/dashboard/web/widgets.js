// The pieces that pages are made of.

import { messageOf, toast } from "./dialog.js";
import { fill, h } from "./dom.js";
import { ago, sentence } from "./format.js";

/** @import { Child } from "./dom.js" */

/** @param {Child} title @param {Child} subtitle @param {Child[]} actions */
export function pageHead(title, subtitle, ...actions) {
  return h(
    "header",
    { class: "page-head" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, subtitle)),
    h("div", { class: "actions" }, ...actions),
  );
}

/** @param {string} title @param {Child[]} content */
export function card(title, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...content);
}

/** @param {string} title @param {Child} advice @param {Child[]} actions */
export function emptyState(title, advice, ...actions) {
  return h(
    "div",
    { class: "empty" },
    h("h2", {}, title),
    h("p", { class: "muted" }, advice),
    h("div", { class: "actions" }, ...actions),
  );
}

/** @param {"warning" | "danger" | "info"} kind @param {Child[]} content */
export const notice = (kind, ...content) => h("p", { class: `notice ${kind}` }, ...content);

/** The daemon's texts put the names of fields in backticks. @param {string} text */
export const prose = (text) =>
  text.split(/`([\w.]+|\{[^`]*\})`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {unknown} error */
export const failure = (error) =>
  h("p", { class: "notice danger", role: "alert" }, prose(messageOf(error)));

/** @param {string[]} warnings */
export const warningList = (warnings) =>
  warnings.map((text) => notice("warning", prose(sentence(text))));

/** @param {Child[]} content */
export const note = (...content) => h("p", { class: "note" }, ...content);

/** @param {string} state */
export const badge = (state) => h("span", { class: `badge ${state}` }, state);

/** @param {string} color */
export const swatch = (color) => h("span", { class: "swatch", style: { background: color } });

/** @param {string} time */
export const timeAgo = (time) =>
  h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(time));

/** @param {number} share @param {string} label */
export const progressBar = (share, label) =>
  h("progress", { value: share.toFixed(3), "aria-label": label });

/** @param {string} label @param {string} href */
export const linkButton = (label, href, kind = "") =>
  h("a", { class: `button ${kind}`, href }, label);

/**
 * A listener that ignores its element while the action runs, and shows a failure.
 * @param {() => unknown} action
 */
export function guarded(action) {
  /** @param {Event} event */
  return async (event) => {
    event.preventDefault();
    const element = /** @type {Element} */ (event.currentTarget);
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await Promise.resolve().then(action).catch(toast);
    element.ariaBusy = null;
  };
}

/** @param {string} label @param {() => unknown} action */
export const button = (label, action, kind = "") =>
  h("button", { type: "button", class: kind, onclick: guarded(action) }, label);

/** A button whose failure takes the place of its result. @param {string} label @param {Element} result @param {() => Promise<void>} action */
export const requestButton = (label, result, action) =>
  button(label, () => action().catch((error) => fill(result, failure(error))));

/** @typedef {string | [value: string, label: string]} Choice */

/** @param {Choice} choice */
export function option(choice) {
  const [value, label] = typeof choice === "string" ? [choice, choice] : choice;
  return h("option", { value }, label);
}

/** @param {string} label @param {Choice[]} choices @param {string} value @param {(value: string) => void} onChange */
export function select(label, choices, value, onChange = () => {}) {
  const element = h("select", { "aria-label": label }, choices.map(option));
  element.value = value;
  element.selectedIndex = Math.max(element.selectedIndex, 0);
  element.addEventListener("change", () => onChange(element.value));
  return element;
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} onChange */
export function checkbox(label, checked, onChange) {
  const input = h("input", { type: "checkbox", checked });
  input.addEventListener("change", () => onChange(input.checked));
  return h("label", { class: "check" }, input, label);
}

/** Headline figures. @param {([label: string, value: Child, detail?: Child] | false)[]} items */
export function tiles(items) {
  return h(
    "dl",
    { class: "tiles" },
    items.map(
      (item) =>
        item && h("div", {}, h("dt", {}, item[0]), h("dd", {}, item[1], h("small", {}, item[2]))),
    ),
  );
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {Child} title
 * @property {(row: Row, index: number) => Child} cell
 * @property {string} [kind] classes: "number" aligns right, "wide" hides on a narrow screen
 * @property {"ascending" | "descending"} [sorted]
 */

/** @template Row @param {string} label @param {Column<Row>[]} columns @param {Row[]} rows */
export function table(label, columns, rows) {
  const head = columns.map(({ title, kind, sorted }) =>
    h("th", { scope: "col", class: kind, "aria-sort": sorted }, title),
  );
  const body = rows.map((row, index) =>
    h(
      "tr",
      {},
      columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row, index))),
    ),
  );
  return h(
    "div",
    { class: "scroll" },
    h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}

/** @param {[string, Child][]} facts */
export const factList = (facts) =>
  h(
    "dl",
    { class: "facts" },
    facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @param {string} summary @param {object} value */
export const jsonDetails = (summary, value) =>
  h(
    "details",
    {},
    h("summary", {}, summary),
    h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2)),
  );
