// Starts the dashboard.

import { access, learnAccess } from "./api.js";
import { comparePage } from "./compare-page.js";
import { datasetPage } from "./dataset-page.js";
import { datasetsPage } from "./datasets-page.js";
import { fixture } from "./dom.js";
import { jobPage } from "./job-page.js";
import { jobsPage } from "./jobs-page.js";
import { newJobPage } from "./new-job-page.js";
import { newSweepPage } from "./new-sweep-page.js";
import { showFailure, showPage, startRouter, writersOnly } from "./router.js";
import { sweepPage } from "./sweep-page.js";
import { sweepsPage } from "./sweeps-page.js";
import { startTheme } from "./theme.js";
import { forgetToken } from "./token.js";

const PAGES = {
  "/jobs/": jobsPage,
  "/jobs/new": writersOnly(newJobPage),
  "/jobs/compare": comparePage,
  "/jobs/*": jobPage,
  "/sweeps/": sweepsPage,
  "/sweeps/new": writersOnly(newSweepPage),
  "/sweeps/*": sweepPage,
  "/datasets/": writersOnly(datasetsPage),
  "/datasets/*": writersOnly(datasetPage),
};

/** @param {HTMLElement} button */
function offerSignOut(button) {
  button.hidden = !access.tokenRequired;
  button.textContent = access.write ? "Sign out" : "Read-only · Sign out";
  button.addEventListener("click", () => {
    forgetToken();
    location.reload();
  });
}

startTheme(fixture("#theme"));
try {
  await learnAccess();
  offerSignOut(fixture("#token"));
  fixture('nav [href="#/datasets"]').hidden = !access.write;
  startRouter(PAGES);
} catch (error) {
  showFailure(showPage, error);
}
