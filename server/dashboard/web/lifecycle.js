// What jobs and sweeps share: their states, and the buttons that change them.

import { access, path, post, remove } from "./api.js";
import { confirmed } from "./dialog.js";
import { nameOf } from "./links.js";
import { goLater } from "./router.js";
import { button } from "./widgets.js";

/** @param {{state: string}} resource */
export const hasEnded = ({ state }) => ["succeeded", "failed", "cancelled"].includes(state);

const LOSSES = {
  jobs: "Its history and its model go with it.",
  sweeps: "Its trials go with it, with their histories and models.",
  datasets: "Models that were trained on it keep working.",
};

/** @param {keyof typeof LOSSES} section @param {import("./links.js").Named} resource */
export function deleteButton(section, resource) {
  async function destroy() {
    const go = goLater();
    const consequence = `${LOSSES[section]} This can't be undone.`;
    if (!(await confirmed(`Delete ${nameOf(resource)}?`, consequence, "Delete"))) return;
    await remove(path`v1/${section}/${resource.id}`);
    go(`#/${section}`);
  }
  return button("Delete", destroy, "danger");
}

/**
 * @param {"jobs" | "sweeps"} section @param {Api.Job | Api.Sweep} resource
 * @param {() => void} refresh called after a change
 */
export function stateButtons(section, resource, refresh) {
  if (!access.write) return [];
  if (hasEnded(resource)) return [deleteButton(section, resource)];
  /** @param {string} verb */
  const act = (verb) => post(path`v1/${section}/${resource.id}/${verb}`).then(refresh);
  const cancel = async () => {
    const consequence = "Its history so far is kept, but it can't be resumed.";
    if (await confirmed(`Cancel ${nameOf(resource)}?`, consequence, "Cancel it"))
      await act("cancel");
  };
  return [
    resource.state === "paused"
      ? button("Resume", () => act("resume"), "primary")
      : button("Pause", () => act("pause")),
    button("Cancel", cancel, "danger"),
  ];
}
