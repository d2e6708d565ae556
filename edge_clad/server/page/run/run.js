// The run screen's banner and picture, which always belong to the same part.

import { openResult } from "../history/result.js";
import { $, acceptDrops, element, fill, pause, setText, takeFiles } from "../shared/dom.js";
import { act, say } from "../shared/messages.js";
import { decoded, figuresOf, note, persistently } from "../shared/picture.js";
import { cameraNames, keepDoing, known } from "../shared/state.js";
import { call, get } from "../shared/station.js";
import { bannerOf } from "./banner.js";

// A verdict waits this long for its picture, so that the two change together.
const NEW_VERDICT_WAIT_MS = 250;
const SAME_VERDICT_WAIT_MS = 1000;
const LIVE_EVERY_MS = 100;

const seen = { result: null, isLive: false, faultAt: 0, changeoverAt: 0 };
let expected;
let next = { result: null, loading: new AbortController() };

function showBanner() {
  const isNew = known.products?.tasks.length === 0;
  const { verdict, word, headline, details } = bannerOf({ ...seen, line: known.line, isNew });
  $("banner").dataset.verdict = verdict;
  $("view").classList.toggle("outdated", ["none", "fault"].includes(verdict) && !["LIVE", "NO PART"].includes(word));
  setText($("verdict"), word);
  setText($("headline"), headline);
  setText($("details"), details);
  $("open-shown").disabled = !seen.result || seen.isLive;
}

async function showNewest() {
  const { result } = known;
  if (seen.isLive || known.screen !== "run" || result?.id === next.result?.id) return;
  // On a fast line, a picture that is on its way is given up only for a different verdict.
  if (next.result !== seen.result && result?.verdict === next.result?.verdict) return;
  const { signal } = turnTo(result);
  const isWanted = () => !signal.aborted;
  const figures = result ? persistently(() => figuresOf(result, "overlay", signal), isWanted) : Promise.resolve([]);
  const shown = $("banner").dataset.verdict;
  const waitMs = shown === result?.verdict ? SAME_VERDICT_WAIT_MS : NEW_VERDICT_WAIT_MS;
  const inTime = !["none", "fault"].includes(shown) && (await Promise.race([figures, pause(waitMs)]));
  if (!isWanted()) return;
  seen.result = result;
  fill($("view"), ...(inTime || [note("Loading the picture")]));
  if (!inTime) figures.then((late) => late && fill($("view"), ...late));
  showBanner();
}

function turnTo(result) {
  next.loading.abort();
  next = { result, loading: new AbortController() };
  return next.loading;
}

// What was last shown would be long past when it is next looked at.
function forgetShown() {
  turnTo((seen.result = null));
  fill($("view"));
}

function refresh() {
  const { line } = known;
  if (known.screen !== "run" && next.result) forgetShown();
  if (line) {
    if (!line.can_inspect) seen.faultAt = Date.parse(line.now);
    const tasks = JSON.stringify([line, ...line.cameras].map(({ task }) => task));
    if (tasks !== expected) [expected, seen.changeoverAt] = [tasks, Date.parse(line.now)];
    $("live").hidden = !cameraNames().length;
    $("trigger").hidden = $("live").hidden || line.tracking;
    $("upload").hidden = line.has_source;
    showNewest();
  }
  showBanner();
}

function setLive(isLive) {
  if (isLive === seen.isLive) return;
  $("live").ariaPressed = seen.isLive = isLive;
  forgetShown();
  refresh();
}

async function showLive() {
  if (!seen.isLive || !known.line) return;
  const figure = async (camera) => element("figure", {}, await decoded(await get("camera", { camera })));
  const figures = await Promise.all(cameraNames().map((camera) => figure(camera).catch(() => note("No picture"))));
  if (seen.isLive) fill($("view"), ...figures);
}

const inspectFiles = act(async (files) => {
  if (known.line?.has_source) throw new Error("This screen shows the line's own parts. Try a photo under Products.");
  for (const [index, body] of files.entries()) {
    if (files.length > 1) say(`Inspecting photo ${index + 1} of ${files.length}.`);
    await call("POST", "inspect", { query: { name: body.name }, body });
  }
  if (files.length > 1) say(`All ${files.length} photos are in the history.`);
});

$("trigger").onclick = act(() => {
  setLive(false);
  return call("POST", "trigger");
});
$("live").onclick = () => setLive(!seen.isLive);
$("open-shown").onclick = () => openResult(seen.result);
$("photos").onchange = () => inspectFiles(takeFiles($("photos")));
acceptDrops($("run-screen"), inspectFiles);
for (const name of ["line", "products", "screen"]) addEventListener(name, refresh);
keepDoing(showLive, LIVE_EVERY_MS, "run");
