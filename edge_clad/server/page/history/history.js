// The history screen. Its rows change only when the user searches, so that none moves under the pointer.

import { $, element, fill, fillOptions } from "../shared/dom.js";
import { act } from "../shared/messages.js";
import { tag, thumbnail } from "../shared/picture.js";
import { known, productNames } from "../shared/state.js";
import { call, get } from "../shared/station.js";
import { clock, count, fileName, joined, markOf, moment, productOf, reasonOf, scoreOf } from "../shared/words.js";
import { openResult } from "./result.js";

const PAGE_ROWS = 30;
let listing = null;

function filters() {
  const { since, until, verdict, ...texts } = Object.fromEntries(new FormData($("search")));
  const instant = (local) => local && new Date(local).toISOString();
  const kind = verdict === "flagged" ? { flagged: true } : { verdict };
  return { ...texts, ...kind, since: instant(since), until: instant(until) };
}

async function search() {
  listing = { query: filters(), rows: 0, next: null };
  fill($("rows"));
  $("older").hidden = true;
  $("found").textContent = "";
  await showOlder();
  const { result_days, picture_days } = await get("history/usage");
  const days = (number) => (number < 1 ? "less than a day" : `about ${count(Math.floor(number), "day")}`);
  const pictures = picture_days === null ? "" : `, and pictures for ${days(picture_days)}`;
  $("kept").textContent =
    result_days === null ? "" : `At the present rate, results are kept for ${days(result_days)}${pictures}.`;
}

async function showOlder() {
  const mine = listing;
  const { results, next } = await get("history", { ...mine.query, before: mine.next, limit: PAGE_ROWS });
  if (mine !== listing) return;
  mine.next = next;
  mine.rows += results.length;
  $("rows").append(...results.map(row));
  $("older").hidden = next === null;
  const found = mine.rows ? `${count(mine.rows, "result")}, newest first` : "No result matches";
  $("found").textContent = `${found}, as of ${clock(known.line?.now ?? Date.now())}.`;
}

function row(result) {
  const mark = element("em.mark", {}, markOf(result));
  const cell = (first, second) => element("span.cell", {}, element("b", {}, first), element("span.dim", {}, second));
  return element(
    "button.result-row",
    { onclick: () => openResult(result, () => fill(mark, markOf(result))) },
    thumbnail(result),
    tag(result.verdict),
    cell(joined(result.verdict !== "good" && reasonOf(result), productOf(result)), result.error ?? scoreOf(result)),
    cell(moment(result.time), joined(result.serial, result.lot && `lot ${result.lot}`, fileName(result))),
    mark,
  );
}

async function download(path, query, name) {
  const href = URL.createObjectURL(await call("GET", path, { query, timeoutMs: 0 }));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

$("search").onsubmit = act(search);
$("older").onclick = act(showOlder);
$("csv").onclick = act(() => download("history.csv", filters(), "history.csv"));
$("report").onclick = act(() => download("report", filters(), "report.html"));
addEventListener("products", () => fillOptions($("search-task"), productNames(), "Any product"));
for (const name of ["screen", "recovered"]) {
  addEventListener(name, () => {
    const isNeeded = name === "screen" || !listing?.rows;
    if (known.screen === "history" && known.role && isNeeded) act(search)();
  });
}
