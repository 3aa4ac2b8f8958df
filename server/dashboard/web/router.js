// Pages by address. All that a page shows is in the fragment, so that any view can be shared.

import { access, Problem, withQuery } from "./api.js";
import { messageOf } from "./dialog.js";
import { fill, fixture, h } from "./dom.js";
import { emptyState, linkButton } from "./widgets.js";

/**
 * @typedef {object} View
 * @property {string} id the address's second segment
 * @property {Record<string, string>} query
 * @property {AbortSignal} signal aborted when the page is left
 * @property {(changes: Record<string, string>) => void} remember changes the query in place
 * @property {(title: string, ...content: import("./dom.js").Child[]) => void} show
 */
/** @typedef {(view: View) => Promise<void>} Page */

let leaving = new AbortController();

/** @param {string} address such as "#/jobs" */
export function go(address) {
  location.hash = address;
}

/** Like `go`, for after a wait: it does nothing once the present page has been left. */
export function goLater() {
  const { signal } = leaving;
  return (/** @type {string} */ address) => signal.aborted || go(address);
}

/** @param {Page} page @returns {Page} */
export const writersOnly = (page) => async (view) => {
  if (access.write) return page(view);
  view.show(
    "Read-only",
    emptyState(
      "This token is read-only",
      "Sign out, and give the full token to see data sets, or to start anything.",
    ),
  );
};

/** @param {Record<string, Page>} pages by address, with "*" for an id */
export function startRouter(pages) {
  addEventListener("hashchange", () => open(pages));
  open(pages);
}

/** @param {Record<string, Page>} pages */
async function open(pages) {
  leaving.abort();
  leaving = new AbortController();
  const url = new URL(location.hash.replace(/^#\/*/, "/"), location.origin);
  const [section, id = ""] = (url.pathname.slice(1) || "jobs").split("/");
  const page = pages[`/${section}/${id}`] ?? (id ? pages[`/${section}/*`] : undefined);
  const view = viewOf(url, id, leaving.signal);
  for (const link of document.querySelectorAll(".masthead nav a"))
    link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  try {
    if (!page) throw new Problem(404, { detail: "the dashboard has no page at this address" });
    await page(view);
  } catch (error) {
    if (!view.signal.aborted) showFailure(view.show, error);
  }
}

/** @param {URL} url @param {string} id @param {AbortSignal} signal @returns {View} */
function viewOf(url, id, signal) {
  const query = Object.fromEntries(url.searchParams);
  return {
    id,
    query,
    signal,
    remember(changes) {
      if (signal.aborted) return;
      history.replaceState(null, "", withQuery(`#${url.pathname}`, Object.assign(query, changes)));
    },
    show(title, ...content) {
      signal.throwIfAborted();
      showPage(title, ...content);
    },
  };
}

/** @type {View["show"]} */
export function showPage(title, ...content) {
  document.title = `${title} · descentd`;
  fill(fixture("main"), ...content);
  fixture("main").focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {View["show"]} show @param {unknown} error */
export function showFailure(show, error) {
  if (!(error instanceof Problem)) reportError(error);
  const missing = error instanceof Problem && error.status === 404;
  const title = missing ? "Not found" : "This page can't be shown";
  const retry = h("button", { onclick: () => location.reload() }, "Try again");
  show(
    title,
    emptyState(title, `${messageOf(error)}.`, !missing && retry, linkButton("All jobs", "#/jobs")),
  );
}
