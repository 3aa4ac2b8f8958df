// An input for each kind of plain value. An empty input stands for a value that is left unset.

import { fill, h } from "./dom.js";
import { setting } from "./format.js";
import { formsOf, namesOf } from "./schema.js";
import { option } from "./widgets.js";

/**
 * @typedef {object} Input
 * @property {HTMLElement} element
 * @property {() => any} read undefined if unset
 * @property {(value: any) => void} write
 * @property {(value: any) => void} suggest shows what the daemon takes if it stays unset
 */

const DEFAULT = "default";

/** What is no number stays text, for the daemon to take as a word or to explain. @param {string} text */
export function numberOrWord(text) {
  return text.trim() && Number.isFinite(Number(text)) ? Number(text) : text.trim();
}

/** @param {string} text */
function jsonOrWord(text) {
  try {
    return JSON.parse(text);
  } catch {
    return numberOrWord(text);
  }
}

/** @param {string} text */
const numberList = (text) =>
  text === "none"
    ? []
    : text
        .split(/[\s,;x×[\]]+/)
        .filter(Boolean)
        .map(numberOrWord);

/** @param {(text: string) => unknown} parse @param {(value: unknown) => string} show its inverse @returns {Input} */
function textInput(parse, show = setting) {
  const element = h("input", { autocomplete: "off", spellcheck: "false" });
  return {
    element,
    read: () => (element.value.trim() ? parse(element.value.trim()) : undefined),
    write: (value) => (element.value = value == null ? "" : show(value)),
    suggest: (value) => (element.placeholder = value == null ? "" : show(value)),
  };
}

const jsonInput = () =>
  textInput(jsonOrWord, (value) => (typeof value === "string" ? value : JSON.stringify(value)));

/** @param {unknown} value */
const labelOf = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : setting(value));

/**
 * A value that is written, and is not among the choices, joins them.
 * @param {[value: unknown, label: string][]} choices
 * @param {string | null} unset what no choice is called; null if one must be made
 * @returns {Input}
 */
export function menuInput(choices, unset = DEFAULT) {
  const blank = option(["", unset ?? ""]);
  const element = h(
    "select",
    {},
    unset && blank,
    choices.map(([value, label]) => option([JSON.stringify(value), label])),
  );
  return {
    element,
    read: () => (element.value ? JSON.parse(element.value) : undefined),
    write(value) {
      const key = value == null ? "" : JSON.stringify(value);
      if (![...element.options].some((item) => item.value === key))
        element.add(option([key, labelOf(value)]));
      element.value = key;
    },
    suggest: (value) =>
      fill(blank, value == null || unset !== DEFAULT ? unset : `${labelOf(value)} (${unset})`),
  };
}

/** @param {unknown[]} values @param {string} [unset] */
export const choiceInput = (values, unset) =>
  menuInput(
    values.map((value) => [value, labelOf(value)]),
    unset,
  );

/** Any number of the names; those that were written keep their order. @param {string[]} names @returns {Input} */
export function checklistInput(names, kind = "") {
  /** @type {string[]} */
  let written = [];
  const boxes = names.map((value) => h("input", { type: "checkbox", value }));
  return {
    element: h(
      "div",
      { class: `choices ${kind}`, role: "group" },
      boxes.map((box) => h("label", { class: "check" }, box, box.value)),
    ),
    read() {
      const ticked = new Set(boxes.filter((box) => box.checked).map((box) => box.value));
      const chosen = [...new Set([...written, ...names])].filter((name) => ticked.has(name));
      return chosen.length ? chosen : undefined;
    },
    write(value) {
      written = [value ?? []].flat();
      const chosen = new Set(written);
      for (const box of boxes) box.checked = chosen.has(box.value);
    },
    suggest() {},
  };
}

/** @param {Api.Schema} schema */
export const takesJson = (schema) =>
  formsOf(schema).some((form) => (form.items ?? form).type === "object");

/** @param {Api.Schema} schema @returns {Input} */
export function inputFor(schema) {
  const forms = formsOf(schema);
  const takes = (/** @type {string} */ type) => forms.some((form) => form.type === type);
  if (takesJson(schema)) return jsonInput();
  if (takes("number") || takes("integer")) return textInput(numberOrWord);
  if (takes("boolean")) return choiceInput([true, false]);
  if (namesOf(schema).length) return choiceInput(namesOf(schema));
  if (schema.items?.type === "integer") return textInput(numberList);
  return takes("string") ? textInput(String) : jsonInput();
}
