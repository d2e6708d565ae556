// The threshold, as a slider over the histogram of a product's scores.

import { $, act, call } from "./common.js";
import { recent } from "./results.js";

const BINS = 40;
const slider = $("threshold");
let task = null;
let series = {};
let moved = false;

export async function showThreshold(status) {
  task = status.tasks.find((each) => each.name === $("product").value);
  $("tuning").hidden = !task;
  if (!task) return;
  const { name, threshold } = task;
  const scores = await call("GET", "products/scores", { task: name });
  const seen = recent.filter((result) => result.task === name && result.score !== null).map((result) => result.score);
  series = { learned: scores.good, seen, bad: scores.defects };
  if (!moved) {
    slider.min = Math.max(0.01, Math.min(threshold, ...scores.good) - 0.2).toFixed(2);
    slider.max = (1.6 * Math.max(threshold, ...scores.good)).toFixed(2);
    slider.value = threshold;
  }
  draw();
}

function draw() {
  const threshold = moved ? slider.valueAsNumber : task.threshold;
  const share = (score) => Math.min(Math.max((score - slider.min) / (slider.max - slider.min), 0), 0.999);
  const counts = Array.from({ length: BINS }, () => ({}));
  for (const [kind, scores] of Object.entries(series)) {
    for (const bin of scores.map((score) => counts[Math.floor(share(score) * BINS)])) bin[kind] = (bin[kind] ?? 0) + 1;
  }
  const unit = 110 / Math.max(4, ...counts.map((bin) => Object.values(bin).reduce((a, b) => a + b, 0)));
  const bars = counts.flatMap((bin, index) => {
    let top = 110;
    return Object.entries(bin).map(([kind, count]) => rectangle(kind, index * 10, (top -= count * unit), 9, count * unit));
  });
  $("histogram").replaceChildren(...bars, rectangle("limit", share(threshold) * 400 - 1, 0, 2, 110));
  const over = (scores) => `${scores.filter((score) => score > threshold).length} of ${scores.length}`;
  const how = moved ? "not applied yet" : task.false_rejects === null ? "set by hand" : "automatic";
  const caught = series.bad.length ? ` and ${over(series.bad)} confirmed defects` : "";
  $("effect").textContent = `${threshold.toFixed(2)} (${how}) rejects ${over(series.learned)} good photos${caught}.`;
  $("threshold-save").disabled = !moved;
}

function rectangle(kind, x, y, width, height) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  for (const [key, value] of Object.entries({ class: kind, x, y, width, height })) made.setAttribute(key, value);
  return made;
}

async function change(fields) {
  await call("PATCH", "products", {}, JSON.stringify({ task: task.name, ...fields }));
  moved = false;
}

slider.oninput = () => {
  moved = true;
  draw();
};
$("product").onchange = act(() => (moved = false));
$("threshold-save").onclick = act(() => change({ threshold: slider.valueAsNumber }));
$("threshold-auto").onclick = act(() => change({ false_rejects: task.false_rejects ?? 0.01 }));
