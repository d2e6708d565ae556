// The verdict, the picture and the list of recent results.

import { $, act, call, element, takeFiles } from "./common.js";

const rows = new Map();
export let recent = [];
let pinned = null;
let pictured = null;
let loading = false;

function banner(verdict, word, summary) {
  $("banner").dataset.verdict = verdict;
  $("verdict").textContent = word;
  $("summary").textContent = summary;
}

// A verdict must not stay up when nothing is known of the parts after it.
export function showOffline() {
  banner("error", "OFFLINE", "The station does not answer.");
}

export function showResults(results) {
  recent = results;
  const shown = results.find((result) => result.id === pinned) ?? results[0];
  if (shown?.id !== pinned) pinned = null;
  $("follow").hidden = pinned === null;
  for (const [id, row] of rows) {
    if (!results.some((result) => result.id === id)) rows.delete(id) && row.remove();
  }
  for (const result of [...results].reverse()) {
    if (!rows.has(result.id)) $("recent").prepend(rows.set(result.id, resultRow(result)).get(result.id));
    rows.get(result.id).ariaCurrent = String(result === shown);
    rows.get(result.id).querySelector(".correct").hidden = !result.has_image;
  }
  if (!shown) banner("none", "READY", "No part has been inspected yet.");
  else banner(shown.verdict, shown.verdict.toUpperCase(), (pinned ? "An earlier result: " : "") + describe(shown));
  if (!loading && $("paint").hidden) showPicture(shown);
}

function describe(result) {
  const time = new Date(result.time).toLocaleTimeString();
  if (result.error) return `${result.error}\n${time}`;
  const other = result.recognised === result.task ? "" : `, but this is ${result.recognised ?? "no known product"}`;
  const scores = `score ${result.score.toFixed(2)}, threshold ${result.threshold.toFixed(2)}`;
  return `${result.task ?? "no known product"}${other}\n${scores}, ${time}`;
}

async function showPicture(result) {
  const path = $("live").checked ? "camera" : result?.has_image ? `results/${result.id}/overlay` : null;
  if (path === pictured && path !== "camera") return;
  loading = true;
  const blob = path && (await call("GET", path).catch(() => null));
  loading = false;
  pictured = path;
  URL.revokeObjectURL($("picture").src);
  if (blob) $("picture").src = URL.createObjectURL(blob);
  $("picture").hidden = !blob;
  $("hint").hidden = Boolean(blob);
}

function resultRow(result) {
  const label = element("b", {}, result.verdict.toUpperCase());
  label.dataset.verdict = result.verdict;
  const score = result.score === null ? "" : `${result.score.toFixed(2)}, `;
  const text = `${result.task ?? result.error ?? "unknown"}\n${score}${new Date(result.time).toLocaleTimeString()}`;
  const pin = act(() => {
    pinned = result.id;
    $("live").checked = false;
  });
  const truth = result.verdict === "good" ? "defect" : "good";
  const correct = act(async () => {
    const task = result.task ?? $("product").value;
    const question = truth === "good" ? `Learn this part as a good ${task}?` : `Mark this ${task} as a defect?`;
    if (confirm(question)) await call("POST", "correct", { task, as: truth, result: result.id });
  });
  return element(
    "li",
    {},
    element("button", { className: "show", onclick: pin }, label, element("span", {}, text)),
    element("button", { className: "correct", onclick: correct }, truth === "good" ? "This was good" : "This was a defect"),
  );
}

async function inspectFiles(files) {
  pinned = null;
  $("live").checked = false;
  for (const file of files) await call("POST", "inspect", { task: $("expected").value }, file);
}

$("photos").onchange = act(() => inspectFiles(takeFiles($("photos"))));
$("follow").onclick = act(() => (pinned = null));
$("trigger").onclick = act(async () => {
  pinned = null;
  $("live").checked = false;
  await call("POST", "trigger", { task: $("expected").value });
});
document.ondragover = (event) => event.preventDefault();
document.ondrop = act((event) => {
  event.preventDefault();
  return inspectFiles([...event.dataTransfer.files]);
});
