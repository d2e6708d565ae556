// The products screen: the list, the chosen product and the replay budget.

import { tryProduct } from "../setup/setup.js";
import { $, element, facts, fill, fillFrom, setText } from "../shared/dom.js";
import { act, ask, say } from "../shared/messages.js";
import { known } from "../shared/state.js";
import { call } from "../shared/station.js";
import { count, joined, percent, size } from "../shared/words.js";
import "./changes.js";
import { maskCard } from "./mask.js";
import { thresholdCard } from "./threshold.js";

// Each product gets cards of its own, which know no other name. An edit can thus never reach another product.
let chosen = null;

function choose(name) {
  const figures = element("div");
  const buttons = [
    element("button", { onclick: () => tryProduct(name) }, "Try a photo"),
    element("button.danger", { onclick: act(() => remove(name)) }, "Remove"),
  ];
  const heading = element("div.heading", {}, element("h2.name", {}, name), element("div.row.engineer", {}, ...buttons));
  const { located } = known.products.tasks.find((product) => product.name === name);
  const masks = (located ? [true, false] : [false]).map((onPart) => maskCard(name, onPart));
  chosen = { name, figures, cards: [thresholdCard(name), ...masks] };
  fill($("product"), element("section.card", {}, heading, figures), ...chosen.cards.map((each) => each.card));
}

function show() {
  if (known.screen !== "products") chosen = null;
  if (known.screen !== "products" || !known.products) return;
  const { tasks, replay } = known.products;
  const named = (name) => tasks.find((product) => product.name === name);
  const product = named(chosen?.name) ?? named(known.line?.task) ?? tasks[0];
  if (!product) {
    chosen = null;
    fill($("product"), element("p.card.dim", {}, "No product has been learned yet."));
  } else {
    if (product.name !== chosen?.name) choose(product.name);
    fillFrom(chosen.figures, product, () => [factsOf(product)]);
    for (const card of chosen.cards) card.update(product);
  }
  const entries = tasks.map(({ name, photos }) => [name, photos, name === known.line?.task, name === chosen.name]);
  fillFrom($("product-list"), entries, () => entries.map(entry));
  $("budget-meter").value = replay.used_bytes / (replay.budget_bytes || 1);
  setText(
    $("budget-use"),
    `The photos kept for later learning take ${size(replay.used_bytes)} of ${size(replay.budget_bytes)}.`,
  );
}

function entry([name, photos, isExpected, ariaPressed]) {
  const onclick = () => {
    choose(name);
    show();
  };
  const about = joined(count(photos, "photo"), isExpected && "expected");
  return element("button.cell", { onclick, ariaPressed }, element("b", {}, name), element("span.dim", {}, about));
}

function factsOf(product) {
  const missed = product.missed_defects ? `, of which ${product.missed_defects} would pass` : "";
  return facts([
    ["Inspects", product.located ? "each part" : "the whole frame"],
    ["Learned from", count(product.photos, "photo")],
    ["Kept for replay", `${count(product.samples, "sample")}, ${size(product.replay_bytes)}`],
    ["Expected false rejects", percent(product.expected_false_rejects)],
    ["Confirmed defects", `${product.confirmed_defects}${missed}`],
    ["Model", product.model],
  ]);
}

async function remove(name) {
  const stops =
    known.line?.task === name ? " The line expects it, and will pass nothing until it expects another." : "";
  if (
    !(await ask(
      `Remove ${name}?`,
      `Its models and pictures are erased. This cannot be undone.${stops}`,
      "Remove for good",
    ))
  )
    return;
  await call("DELETE", "products", { query: { task: name } });
  say(`Removed ${name}.`);
}

$("budget-form").onsubmit = act(async () => {
  const budget = Math.round($("budget").valueAsNumber * 1e6);
  const loss = "The kept photos that no longer fit are deleted, and undoing the change does not bring them back.";
  if (budget < known.products.replay.used_bytes && !(await ask(`Cut the budget to ${size(budget)}?`, loss, "Cut it")))
    return;
  await call("PATCH", "products", { json: { budget } });
  $("budget").value = "";
  say(`The replay budget is now ${size(budget)}.`);
});
for (const name of ["products", "screen"]) addEventListener(name, show);
