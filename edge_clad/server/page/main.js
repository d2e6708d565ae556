// Keeps the page in step with the station: results often, and the rest less so.

import { $, call, fillOptions, notice } from "./common.js";
import "./mask.js";
import { showOffline, showResults } from "./results.js";
import { showBudget, showJob } from "./teaching.js";
import { showThreshold } from "./threshold.js";

async function refreshResults() {
  try {
    showResults(await call("GET", "results"));
  } catch {
    showOffline();
  }
}

async function refreshStation() {
  const health = await call("GET", "health");
  notice("problems", health.problems.join(". "));
  for (const id of ["trigger", "live-option", "from-camera"]) $(id).hidden = !health.has_camera;
  showJob(await call("GET", "job"));
  const status = await call("GET", "products");
  const names = status.tasks.map((task) => task.name);
  fillOptions($("expected"), names, health.task ? `${health.task} (the line's)` : "any product");
  fillOptions($("product"), names);
  fillOptions($("names"), names);
  showBudget(status);
  await showThreshold(status);
}

// One request at a time, and at once after the operator has changed something.
async function keepDoing(refresh, intervalMs) {
  let wake = () => {};
  let isStale = false;
  addEventListener("changed", () => {
    isStale = true;
    wake();
  });
  for (;;) {
    isStale = false;
    await refresh().catch(() => {}); // The banner says so when the station does not answer.
    if (!isStale) await new Promise((resolve) => setTimeout((wake = resolve), intervalMs));
  }
}

$("login").onclose = () => {
  sessionStorage.setItem("token", $("token").value.trim().replace(/[^!-~]/g, "?"));
  dispatchEvent(new Event("changed"));
};
keepDoing(refreshResults, 250);
keepDoing(refreshStation, 1000);
