// Teaching a product, the running job, and the bytes that each product holds.

import { $, act, call, element, takeFiles } from "./common.js";

const size = (bytes) => (bytes >= 1e6 ? `${(bytes / 1e6).toFixed(1)} MB` : `${Math.round(bytes / 1e3)} kB`);

export function showJob(job) {
  $("running").hidden = job?.state !== "running";
  if (!job) return;
  $("progress").value = job.done / (job.total || 1);
  $("job").textContent = {
    running: () => `${job.task}: ${job.stage}`,
    cancelled: () => `${job.task}: cancelled.`,
    failed: () => `${job.task}: ${job.error}`,
    done: () => (job.kind === "learn" ? lesson(job.result) : correction(job)),
  }[job.state]();
}

function lesson({ task, photos_used, left_out }) {
  const rough = task.calibration_photos < 20 ? " Its threshold is a rough guess until it has had about 100." : "";
  const without = left_out.length ? ` Left out, as unlike the rest or known defects: ${left_out.join(", ")}.` : "";
  return `Learned ${task.name} from ${photos_used} photos.${rough}${without}`;
}

function correction({ task, kind, result }) {
  if (result.every((each) => (each.verdict === "good") === (kind === "good"))) return `${task}: corrected.`;
  const remedy = kind === "good" ? "mask that region, or raise the threshold" : "it scores like a good part";
  return `${task}: recorded, but its verdict has not changed: ${remedy}.`;
}

export function showBudget({ tasks, replay, can_roll_back }) {
  $("budget").textContent = `${size(replay.used_bytes)} of ${size(replay.budget_bytes)} in use`;
  $("rollback").disabled = !can_roll_back;
  const row = (task) => [
    task.name,
    element("meter", { value: task.replay_bytes / replay.budget_bytes }),
    `${size(task.replay_bytes)}, ${task.samples} samples`,
  ];
  $("shares").replaceChildren(...tasks.map((task) => element("tr", {}, ...row(task).map((cell) => element("td", {}, cell)))));
}

function learn(query, body) {
  if (!$("name").value.trim()) throw new Error("Give the product a name first.");
  return call("POST", "learn", { task: $("name").value.trim(), ...query }, body);
}

$("uploads").onchange = act(() => {
  const form = new FormData();
  for (const file of takeFiles($("uploads"))) {
    if (!file.name.startsWith(".") && file.name !== "Thumbs.db") form.append("photos", file);
  }
  return learn({}, form);
});
$("capture").onclick = act(() => learn({ frames: $("frames").value, interval_s: $("interval").value }));
$("cancel").onclick = act(() => call("DELETE", "job"));
$("rollback").onclick = act(() => confirm("Undo the last change?") && call("POST", "rollback"));
