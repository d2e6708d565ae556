// The run screen's figures: yield, counts, the latest scores, drift and the latest rejects.

import { openResult } from "../history/result.js";
import { $, drawChart, element, fillFrom, setText, shape } from "../shared/dom.js";
import { thumbnail } from "../shared/picture.js";
import { announce, isOfLine, keepDoing, known } from "../shared/state.js";
import { get } from "../shared/station.js";
import { clock, markOf, reasonName, reasonOf, sentence } from "../shared/words.js";

const EVERY_MS = 2000;
const PERIODS = 24;
const SCORES = 50;
const REASONS = 3;
const REJECTS = 8;

async function showCounts() {
  const query = { since: $("period").value, periods: PERIODS };
  const { good, defect, unknown, error, reasons, periods } = await get("history/counts", query);
  const rejected = defect + unknown + error;
  // Rounded down, so that 100% means no reject at all.
  const share = Math.floor((1000 * good) / (good + rejected)) / 10;
  setText($("yield"), good + rejected ? `${share.toFixed(rejected ? 1 : 0)}%` : "–");
  setText($("count-good"), good.toLocaleString());
  setText($("count-rejected"), rejected.toLocaleString());
  drawPeriods(periods);
  const commonest = Object.entries(reasons)
    .sort((a, b) => b[1] - a[1])
    .slice(0, REASONS);
  const row = ([reason, number]) => element("li", {}, reasonName(reason), element("b", {}, number.toLocaleString()));
  fillFrom($("reasons"), commonest, () => commonest.map(row));
}

function drawPeriods(periods) {
  const unit = 100 / Math.max(1, ...periods.map(({ good, rejected }) => good + rejected));
  const step = 100 / periods.length;
  const bars = periods.flatMap(({ good, rejected }, index) => {
    const bar = (verdict, top, number) =>
      shape("rect", {
        "data-verdict": verdict,
        x: index * step,
        width: 0.8 * step,
        y: 100 - top * unit,
        height: number * unit,
      });
    return [bar("good", good + rejected, good), bar("defect", rejected, rejected)];
  });
  drawChart($("periods"), bars);
}

// The threshold lies at half height, whichever product each score is of.
async function showScores() {
  const scored = (await get("results", { limit: SCORES })).filter(
    (result) => isOfLine(result) && result.counts && result.threshold,
  );
  const step = 100 / SCORES;
  const bars = scored.map(({ verdict, score, threshold }, index) => {
    const height = Math.min(100, (50 * score) / threshold);
    return shape("rect", {
      "data-verdict": verdict,
      x: 100 - (index + 1) * step,
      width: 0.7 * step,
      y: 100 - height,
      height,
    });
  });
  drawChart($("scores"), [...bars, shape("line", { x1: 0, x2: 100, y1: 50, y2: 50 })]);
}

async function showDrift() {
  const warnings = (await get("drift")).filter(({ drifting }) => drifting).map(({ message }) => sentence(message));
  fillFrom($("drift"), warnings, () =>
    warnings.map((text) => element("p.strip", {}, element("b", {}, "Drift: "), text)),
  );
}

let tiles = new Map();

async function showRejects() {
  const { results } = await get("history", { verdict: "reject", limit: 2 * REJECTS });
  const rejects = results.filter(isOfLine).slice(0, REJECTS);
  // Tiles hold still under a mouse. A touch screen would report its last touch as a hover for ever.
  if (matchMedia("(hover: hover)").matches && $("reject-tiles").matches(":hover")) return;
  const keys = rejects.map((result) => `${result.id} ${markOf(result)}`);
  tiles = new Map(keys.map((key, index) => [key, tiles.get(key) ?? tile(rejects[index])]));
  fillFrom($("reject-tiles"), keys, () => (keys.length ? [...tiles.values()] : [element("p.dim", {}, "None so far.")]));
}

function tile(result) {
  const caption = element("span", {}, element("b", {}, reasonOf(result)), markOf(result) || clock(result.time));
  return element("button.tile", { onclick: () => openResult(result) }, thumbnail(result), caption);
}

$("period").onchange = () => announce("changed");
addEventListener("line", () => $("figures").classList.toggle("outdated", !known.line));
for (const show of [showCounts, showScores, showDrift, showRejects]) keepDoing(show, EVERY_MS, "run");
