// Forms made from the daemon's field descriptions, so that a new field or optimizer needs no code here.

import { Problem } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence, words } from "./format.js";
import { choiceInput, inputFor, takesJson } from "./inputs.js";
import { formsOf, namesOf } from "./schema.js";
import { prose } from "./widgets.js";

/** @import { Input } from "./inputs.js" */
/** Inputs to use in place of the usual ones, by JSON pointer; null leaves a field out. @typedef {Record<string, Input | null>} Overrides */

let lastId = 0;

/** @param {Input} input @param {string} pointer @returns {Input & {help: HTMLElement}} */
function labelled(input, pointer, description = "") {
  const id = `field-${++lastId}`;
  const help = h("small", { id: `${id}-help` }, prose(description));
  input.element.id = id;
  input.element.dataset.pointer = pointer;
  input.element.setAttribute("aria-labelledby", `${id}-label`);
  input.element.setAttribute("aria-describedby", `${id}-fault ${id}-help`);
  const element = h(
    "div",
    { class: "field" },
    h("label", { id: `${id}-label`, for: id }, words(pointer.slice(pointer.lastIndexOf("/") + 1))),
    input.element,
    h("small", { id: `${id}-fault`, class: "fault" }),
    help,
  );
  return { ...input, element, help };
}

/** Inputs for an object's fields. @param {Api.Fields} fields @param {Overrides} overrides */
export function objectInput(fields, overrides = {}, pointer = "") {
  const parts = new Map(
    Object.entries(fields)
      .filter(([name]) => overrides[`${pointer}/${name}`] !== null)
      .map(([name, schema]) => [name, fieldInput(schema, overrides, `${pointer}/${name}`)]),
  );
  /** @type {Input} */
  const input = {
    element: h(
      "div",
      { class: "contents" },
      [...parts.values()].map((part) => part.element),
    ),
    read() {
      const given = [...parts]
        .map(([name, part]) => [name, part.read()])
        .filter(([, value]) => value !== undefined);
      return given.length ? Object.fromEntries(given) : undefined;
    },
    write: (value) => parts.forEach((part, name) => part.write(value?.[name])),
    suggest: (value) =>
      parts.forEach((part, name) => part.suggest(value?.[name] ?? fields[name].default)),
  };
  input.suggest(undefined);
  return { ...input, parts };
}

/** @param {Api.Schema} schema @param {Overrides} overrides @param {string} pointer @returns {Input} */
function fieldInput(schema, overrides, pointer) {
  const objects = formsOf(schema).filter((form) => form.properties);
  if (overrides[pointer] || !objects.length) {
    const help = `${schema.description ?? ""}${takesJson(schema) ? " As JSON." : ""}`;
    return labelled(overrides[pointer] ?? inputFor(schema), pointer, help);
  }
  if (objects[0].properties?.name?.const) return variantInput(schema, overrides, pointer);
  const inner = objectInput(objects[0].properties ?? {}, overrides, pointer);
  if (!schema.properties) return switchInput(schema, inner, pointer);
  return { ...inner, element: group(pointer, inner.element) };
}

/** @param {HTMLElement[]} content */
export const fieldGrid = (...content) => h("div", { class: "fields" }, content);

/** @param {string} pointer @param {HTMLElement[]} content */
function group(pointer, ...content) {
  return h(
    "fieldset",
    { class: "group fields", "aria-label": words(pointer.slice(1)) },
    ...content,
  );
}

/** Off, on, or on with settings. @param {Api.Schema} schema @param {Input} inner @param {string} pointer @returns {Input} */
function switchInput(schema, inner, pointer) {
  const toggle = labelled(choiceInput([true, false]), pointer, schema.description);
  let onByDefault = false;
  const refresh = () => (inner.element.hidden = !(toggle.read() ?? (onByDefault || inner.read())));
  toggle.element.addEventListener("change", refresh);
  return {
    element: group(pointer, toggle.element, inner.element),
    read: () => (toggle.read() === false ? false : (inner.read() ?? toggle.read())),
    write(value) {
      toggle.write(value == null ? value : Boolean(value));
      inner.write(value);
      refresh();
    },
    suggest(value) {
      onByDefault = Boolean(value);
      toggle.suggest(value == null ? value : onByDefault);
      inner.suggest(value);
      refresh();
    },
  };
}

/**
 * A name, and the settings of what it names. While it is unset, they are those of the daemon's choice.
 * @param {Api.Schema} schema @param {Overrides} overrides @param {string} pointer @returns {Input}
 */
function variantInput(schema, overrides, pointer) {
  const menu = labelled(choiceInput(namesOf(schema)), pointer, schema.description);
  const holder = h("div", { class: "contents" });
  let inner = objectInput({});
  let shown = "";

  /** @param {string | undefined} name */
  function show(name = "") {
    if (name === shown) return;
    shown = name;
    const form = formsOf(schema).find((each) => each.properties?.name.const === name);
    // The setting that is changed most often comes first.
    const fields = form?.properties ?? {};
    inner = objectInput(
      fields.learning_rate ? { learning_rate: fields.learning_rate, ...fields } : fields,
      { ...overrides, [`${pointer}/name`]: null },
      pointer,
    );
    fill(holder, inner.element);
    fill(menu.help, prose(form?.description ?? schema.description ?? ""));
  }

  menu.element.addEventListener("change", () => show(menu.read()));
  return {
    element: group(pointer, menu.element, holder),
    read: () => (inner.read() ? { name: shown, ...inner.read() } : menu.read()),
    write(value) {
      menu.write(value?.name ?? value);
      show(menu.read());
      inner.write(value);
    },
    suggest(value) {
      if (!menu.read() && !inner.read()) {
        menu.suggest(value?.name ?? value);
        show(value?.name ?? value);
      }
      inner.suggest(value?.name === shown ? value : undefined);
    },
  };
}

/**
 * Shows each fault of a refusal at its input, or at the nearest that holds it, and clears the others.
 * @param {HTMLElement} form @param {unknown} [error]
 * @param {string} [base] where the form's object lay in the request
 */
export function markFaults(form, error, base = "") {
  const faults = error instanceof Problem ? error.fields : [];
  const inputs = [...form.querySelectorAll("[data-pointer]")];
  const byPointer = new Map(
    inputs.map((input) => [base + input.getAttribute("data-pointer"), input]),
  );
  /** @param {Element} input @param {string} text */
  function mark(input, text) {
    input.ariaInvalid = text ? "true" : null;
    input.nextElementSibling?.replaceChildren(...(text ? prose(sentence(text)) : []));
    if (text) input.closest("details")?.setAttribute("open", "");
  }
  for (const input of inputs) mark(input, "");
  for (const { pointer, detail } of faults) {
    const parts = pointer.split("/");
    while (parts.length && !byPointer.has(parts.join("/"))) parts.pop();
    const input = byPointer.get(parts.join("/"));
    if (input) mark(input, detail);
  }
}
