// Learning and correcting run on the station as jobs. Every screen shows the one that runs.

import { $, pause, setText } from "./dom.js";
import { act, say } from "./messages.js";
import { announce, known } from "./state.js";
import { call, get } from "./station.js";
import { sentence, stageName } from "./words.js";

const EVERY_MS = 400;
const UNKNOWN =
  "The station no longer knows how this ended. The list of changes under Products says whether it was stored.";
const followed = new Set();
let starting = 0;

// Starts a job and gives its result. `onProgress` gets a stage's name and the share of the whole that is done.
export async function runJob(path, request, onProgress) {
  starting += 1;
  const job = await call("POST", path, request).finally(() => (starting -= 1));
  return follow(job, onProgress);
}

async function follow({ id }, onProgress) {
  followed.add(id);
  for (;;) {
    const job = await get("job").catch(() => undefined);
    if (job === undefined) onProgress("Waiting for the station to answer", null);
    else if (job?.id !== id) throw new Error(UNKNOWN);
    else if (job.state === "running") onProgress(stageOf(job), job.fraction);
    else if (job.state === "done") return job.result;
    else
      throw new Error(job.state === "cancelled" ? "This was cancelled, and nothing has changed." : sentence(job.error));
    await pause(EVERY_MS);
  }
}

// Whoever feeds parts to the camera needs to know how many more are wanted.
function stageOf({ stage, done, total }) {
  const isFed = ["Collecting parts", "Taking photos"].includes(stage);
  return stageName(stage) + (isFed ? `: ${done} of ${total}` : "");
}

addEventListener("line", () => {
  const job = known.line?.job;
  $("job").hidden = job?.state !== "running";
  if ($("job").hidden) return;
  const title = `${job.kind === "learn" ? "Learning" : "Correcting"} ${job.task}`;
  setText($("job-stage"), title);
  $("job-progress").value = job.fraction;
  if (starting || followed.has(job.id)) return;
  // It was started on another screen, or before a reload.
  follow(job, () => {})
    .then(
      () => say(`${title} has finished.`),
      (error) => say(`${title}: ${error.message}`),
    )
    .then(() => announce("changed"));
});

$("job-cancel").onclick = act(() => call("DELETE", "job"));
