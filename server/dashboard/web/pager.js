// A long list, a page at a time, so that its length costs the browser nothing.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { poll } from "./poll.js";
import { button } from "./widgets.js";

const PAGE_SIZE = 50;

/**
 * Polls one page of a list, and has buttons to move through it.
 * @param {import("./router.js").View} view
 * @param {"jobs" | "sweeps" | "datasets"} plural
 * @param {(items: any[]) => import("./dom.js").Child} render
 * @param {() => object} filters
 */
export function pagedList(view, plural, render, filters = () => ({})) {
  /** The cursors that led to this page. @type {string[]} */
  let trail = [];
  let nextCursor = "";
  const body = h("div");
  const previous = button("← Previous", () => move(trail.slice(0, -1)));
  const next = button("Next →", () => move([...trail, nextCursor]));
  const buttons = h(
    "nav",
    { class: "actions", "aria-label": "Pages", hidden: true },
    previous,
    next,
  );

  const refresh = poll(view.signal, async () => {
    const asked = trail;
    const query = { ...filters(), limit: PAGE_SIZE, cursor: asked.at(-1) };
    const page = await get(`v1/${plural}`, { query, signal: view.signal });
    if (asked !== trail) return true;
    nextCursor = page.next_cursor;
    previous.disabled = !trail.length;
    next.disabled = !nextCursor;
    buttons.hidden = previous.disabled && next.disabled;
    patch(body, render(page[plural]));
    return true;
  });

  /** @param {string[]} cursors */
  function move(cursors) {
    trail = cursors;
    previous.disabled = next.disabled = true;
    refresh();
    scrollTo(0, 0);
  }

  return { element: h("div", { class: "stack" }, body, buttons), restart: () => move([]) };
}
