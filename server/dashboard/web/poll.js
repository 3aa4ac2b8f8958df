// Keeping a page up to date.

import { Problem } from "./api.js";
import { messageOf } from "./dialog.js";
import { fixture } from "./dom.js";

const INTERVAL_MS = 1000;

/**
 * Calls `update` now, and then each second while it returns true and the tab is in view. Calls
 * never overlap. A failure is shown in a banner, and tried again unless the daemon refused.
 * @param {AbortSignal} signal ends it
 * @param {() => Promise<boolean>} update
 * @returns {() => void} asks for a call at once
 */
export function poll(signal, update) {
  const banner = fixture("#offline");
  let timer = 0;
  let busy = false;
  let due = false;

  async function run() {
    clearTimeout(timer);
    due = true;
    if (busy || signal.aborted || document.hidden) return;
    [busy, due] = [true, false];
    const again = await update().then(succeeded, failed);
    busy = false;
    if (due || again) timer = setTimeout(run, due ? 0 : INTERVAL_MS);
  }

  /** @param {boolean} again */
  function succeeded(again) {
    banner.hidden = true;
    return again;
  }

  /** @param {unknown} error */
  function failed(error) {
    if (signal.aborted) return false;
    if (!(error instanceof Problem)) reportError(error);
    const again = !(error instanceof Problem && error.status >= 400 && error.status < 500);
    banner.textContent = `${messageOf(error)}.${again ? " Trying again…" : ""}`;
    banner.hidden = false;
    return again;
  }

  document.addEventListener("visibilitychange", () => due && run(), { signal });
  signal.addEventListener("abort", () => (banner.hidden = true));
  run();
  return run;
}
