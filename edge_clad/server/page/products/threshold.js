// One product's threshold, as a slider under the histogram of its scores.

import { drawChart, element, setText, shape } from "../shared/dom.js";
import { act, say } from "../shared/messages.js";
import { refreshProducts } from "../shared/state.js";
import { call, get } from "../shared/station.js";
import { percent } from "../shared/words.js";
import { viewsOf } from "./views.js";

const BINS = 50;
const SERIES = { learned: "Learned as good", seen: "Recent parts", bad: "Confirmed defects" };

export function thresholdCard(task) {
  const chart = shape("svg", { class: "chart histogram", role: "img", "aria-label": "Scores" });
  const slider = element("input.engineer", { type: "range", step: 0.01, ariaLabel: "Threshold", disabled: true });
  const ends = [element("span"), element("span")];
  const effect = element("p.effect");
  const apply = element("button.primary", { onclick: act(() => save(slider.valueAsNumber)), disabled: true }, "Apply");
  const automatic = element("button", { onclick: act(() => save("auto")), disabled: true }, "Automatic");
  const key = Object.entries(SERIES).map(([kind, name]) => element("span", {}, element(`i.${kind}`), name));
  const card = element(
    "section.card.threshold",
    {},
    element("div.heading", {}, element("h2", {}, "Threshold"), element("div.row.key.dim", {}, ...key)),
    chart,
    slider,
    element("div.heading.dim", {}, ...ends),
    element("div.heading", {}, effect, element("div.row.engineer", {}, automatic, apply)),
  );
  let product, series;
  let isMoved = false;

  async function update(newest) {
    product = newest;
    const answers = await Promise.all([get("products/scores", { task }), get("results")]).catch(() => null);
    if (!answers) return; // The next update asks again.
    const [{ good, defects }, results] = answers;
    const seen = viewsOf(task, results).map((view) => view.score);
    series = { learned: good, seen, bad: defects };
    fitScale([product.threshold, ...good]);
    if (!isMoved) slider.value = product.threshold;
    draw();
  }

  // The scale stays as it is for as long as it holds the threshold, so that a place on the slider keeps its meaning.
  function fitScale(scores) {
    if (!slider.disabled && product.threshold >= slider.min && product.threshold <= slider.max) return;
    slider.min = ends[0].textContent = Math.max(0.01, Math.min(...scores) - 0.3).toFixed(2);
    slider.max = ends[1].textContent = (1.6 * Math.max(...scores)).toFixed(2);
    slider.disabled = false;
  }

  function draw() {
    const threshold = isMoved ? slider.valueAsNumber : product.threshold;
    const place = (score) => Math.min(Math.max((score - slider.min) / (slider.max - slider.min), 0), 0.999);
    const x = 100 * place(threshold);
    drawChart(chart, [...bars(series, place), shape("line", { x1: x, x2: x, y1: 0, y2: 100 })]);
    const isAutomatic = product.false_rejects !== null;
    const how = isMoved
      ? "not applied yet"
      : isAutomatic
        ? `automatic, for ${percent(product.false_rejects)} false rejects`
        : "set by hand";
    const over = (scores) => `${scores.filter((score) => score > threshold).length} of ${scores.length}`;
    const caught = series.bad.length ? ` and ${over(series.bad)} confirmed defects` : "";
    setText(effect, `${threshold.toFixed(2)} (${how}) rejects ${over(series.learned)} good photos${caught}.`);
    apply.disabled = !isMoved;
    automatic.disabled = isAutomatic && !isMoved;
  }

  async function save(threshold) {
    const before = product.threshold;
    await call("PATCH", "products", { json: { task, threshold } });
    isMoved = false;
    await refreshProducts();
    say(`The threshold of ${task} was ${before.toFixed(2)}, and is now ${product.threshold.toFixed(2)}.`);
  }

  slider.oninput = () => {
    isMoved = true;
    draw();
  };
  return { card, update };
}

function bars(series, place) {
  const bins = Array.from({ length: BINS }, () => []);
  for (const [kind, scores] of Object.entries(series)) {
    for (const score of scores) bins[Math.floor(place(score) * BINS)].push(kind);
  }
  const height = 100 / Math.max(4, ...bins.map((bin) => bin.length));
  const step = 100 / BINS;
  return bins.flatMap((bin, index) =>
    [...new Set(bin)].map((kind) => {
      const [below, top] = [bin.indexOf(kind), bin.lastIndexOf(kind) + 1];
      return shape("rect", {
        class: kind,
        x: index * step,
        width: 0.85 * step,
        y: 100 - top * height,
        height: (top - below) * height,
      });
    }),
  );
}
