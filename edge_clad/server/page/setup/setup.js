// The guided set-up: collect parts, see what was found, learn, try, go live.

import { $, acceptDrops, element, fill, fillOptions, takeFiles } from "../shared/dom.js";
import { runJob } from "../shared/jobs.js";
import { act, say } from "../shared/messages.js";
import { decoded, note, outlined, tag } from "../shared/picture.js";
import { progressIn } from "../shared/progress.js";
import { cameraNames, known, productNames, refreshProducts } from "../shared/state.js";
import { call, get, tryPhoto } from "../shared/station.js";
import { joined, reasonOf, scoreOf, sentence } from "../shared/words.js";
import { lessonOf } from "./lesson.js";
import { tray } from "./tray.js";

const [COLLECT, FOUND, LEARN, TRY, LIVE] = [0, 1, 2, 3, 4];
// The share of the bar that sending the photos takes, before learning begins.
const UPLOAD_SHARE = 0.1;

const trays = [
  tray({
    field: "photos",
    title: "Good parts",
    advice: "About 30 different parts, lying as they will on the line. Drop photos here. Press a photo to take it out.",
    isSeries: true,
  }),
  tray({ field: "empty", title: "The empty scene (optional)", advice: "It helps to tell a part from its background." }),
  tray({ field: "defects", title: "Bad parts (optional)", advice: "A few are enough, and they need no marking." }),
];
const [good, empty, defects] = trays;
let step, task;
// The product as it was when it came to be tried. An undo or a removal, on any screen, outdates the later steps.
let learned = null;

function goTo(next) {
  step = next;
  if (step < LEARN) learned = null;
  [...$("steps").children].forEach((item, index) => (item.ariaCurrent = index === step ? "step" : null));
  document.querySelectorAll(".step").forEach((section, index) => (section.hidden = index !== step));
}

function formOf(kinds) {
  const form = new FormData();
  for (const { field, files } of kinds) for (const file of files()) form.append(field, file);
  return form;
}

function takeName() {
  task = $("name").value.trim();
  if (!task) throw new Error("Give the product a name first.");
  good.stop();
}

function showFound() {
  takeName();
  if (!good.files().length) throw new Error("Add photos of good parts first.");
  // A known product stays located or whole, as it was first learned. Tracking needs located parts.
  const product = known.products?.tasks.find(({ name }) => name === task);
  $("locate").value = product ? (product.located ? "on" : "off") : known.line?.tracking ? "on" : "auto";
  $("locate").disabled = Boolean(product);
  $("update-note").textContent = product
    ? `These photos will be added to ${task}, which the station knows already.`
    : "";
  goTo(FOUND);
  preview();
}

function preview() {
  const holder = element("div");
  const progress = progressIn(holder);
  const onUpload = (share) => progress(share < 1 ? "Sending the photos" : "Looking for parts", share / 2);
  fill($("finding"), holder);
  call("POST", "preview", { query: { locate: $("locate").value }, body: formOf([good, empty]), onUpload })
    .then(async ({ finding, sheet }) => fill(holder, element("p.lead", {}, sentence(finding)), await decoded(sheet)))
    .catch((error) => fill(holder, element("p.refusal", {}, error.message)));
}

// The good parts are in the first of the trays that are `sent`, or else the camera takes `query.frames` of them.
async function learn(query, sent) {
  goTo(LEARN);
  $("to-try").disabled = $("back-from-lesson").disabled = true;
  const progress = progressIn($("lesson"));
  const onUpload = (share) => progress("Sending the photos", UPLOAD_SHARE * share);
  const onProgress = (stage, share) => progress(stage, UPLOAD_SHARE + (1 - UPLOAD_SHARE) * share);
  const body = sent.some((each) => each.files().length) ? formOf(sent) : undefined;
  try {
    const lesson = await runJob("learn", { query: { task, ...query }, body, onUpload }, onProgress);
    fill($("lesson"), ...lessonOf(lesson, query.frames ?? good.files().length));
    for (const each of sent) each.clear();
    await refreshProducts().catch(() => {});
    learned = lesson.task;
    $("to-try").disabled = false;
  } catch (error) {
    fill($("lesson"), element("p.refusal", {}, error.message), body && element("p", {}, "Your photos are still here."));
  }
  $("back-from-lesson").disabled = false;
}

export function tryProduct(name) {
  location.hash = "setup";
  if (step === LEARN && $("back-from-lesson").disabled) return;
  learned = known.products.tasks.find((product) => product.name === name) ?? learned;
  $("name").value = task = name;
  $("try-title").textContent = `Try ${name}`;
  fill($("trials"));
  goTo(TRY);
}

const tryFiles = act(async (files) => {
  for (const file of files) {
    const trial = element("div.trial", {}, element("div.frame", {}, note(`Inspecting ${file.name}`)));
    $("trials").prepend(trial);
    const result = await tryPhoto(file, task).finally(() => fill(trial));
    const picture = result.overlay ? outlined(await decoded(result.overlay), result) : note(result.error);
    const verdict = element("div.row", {}, tag(result.verdict), result.verdict !== "good" && reasonOf(result));
    fill(trial, element("div.frame", {}, picture), verdict, element("p.dim", {}, joined(file.name, scoreOf(result))));
  }
});

function offerLive() {
  const cameras = known.line?.cameras ?? [];
  const each = cameras.map((camera) => `${camera.task ?? "any known product"} at ${camera.name}`);
  const now = cameras.length > 1 ? each.join(" and ") : (known.line?.task ?? "any known product");
  $("live-camera").parentElement.hidden = cameras.length < 2;
  fillOptions($("live-camera"), cameras.length > 1 ? cameras.map(({ name }) => name) : []);
  $("live-summary").textContent =
    `The line now expects ${now}. Once it expects ${task}, it rejects every other product.`;
  $("go-live").textContent = `Expect ${task}`;
  goTo(LIVE);
}

function finish() {
  $("name").value = "";
  goTo(COLLECT);
  location.hash = "run";
}

addEventListener("products", () => {
  fillOptions($("names"), productNames());
  const product = learned && known.products.tasks.find(({ name }) => name === learned.name);
  if (!learned || product?.photos >= learned.photos) return;
  if (known.screen === "setup") say(`What was learned of ${task} has been undone or removed.`);
  goTo(COLLECT);
});

good.box.append($("passing"));
fill($("trays"), ...trays.map((each) => each.box));
acceptDrops($("setup-screen"), (files) => (step === TRY ? tryFiles(files) : step === COLLECT && act(good.add)(files)));
for (const id of ["back-to-collect", "back-from-lesson", "back-from-try"]) $(id).onclick = () => goTo(COLLECT);
$("to-found").onclick = act(showFound);
$("locate").onchange = preview;
$("to-learn").onclick = act(() => learn({ locate: $("locate").disabled ? "auto" : $("locate").value }, trays));
$("passing").onsubmit = act(() => {
  takeName();
  return learn({ frames: $("passing-parts").valueAsNumber, track: true, camera: good.camera() }, [empty, defects]);
});
$("to-try").onclick = () => tryProduct(task);
$("trial-photos").onchange = () => tryFiles(takeFiles($("trial-photos")));
$("trial-camera").onclick = act(async () => {
  for (const camera of cameraNames()) await tryFiles([new File([await get("camera", { full: true, camera })], camera)]);
});
$("to-live").onclick = offerLive;
$("finish").onclick = finish;
$("go-live").onclick = act(async () => {
  await call("PATCH", "line", { json: { task, camera: $("live-camera").value || null } });
  finish();
});
goTo(COLLECT);
