// What the page knows of the station. Screens listen for the events "line", "products" and "screen".

import { call, get } from "./station.js";

const LINE_EVERY_MS = 300;
const PRODUCTS_EVERY_MS = 3000;
// No verdict stays up for longer than this without word from the station.
const SILENCE_MS = 3000;

export const known = {
  // Undefined until the station has been asked, and null while it does not answer.
  line: undefined,
  // The line's newest result. Uploads count only where the line has no source of its own.
  result: null,
  products: null,
  role: null,
  screen: null,
  isLocked: false,
};

export const announce = (name) => dispatchEvent(new Event(name));
export const productNames = () => known.products?.tasks.map((product) => product.name) ?? [];
export const cameraNames = () =>
  known.line?.cameras.filter((camera) => camera.is_live).map((camera) => camera.name) ?? [];
export const isOfLine = (result) => !(known.line?.has_source && result.uploaded);

// One request at a time, and at once after a change or a move to another screen.
export async function keepDoing(refresh, intervalMs, screen = null) {
  let isStale = false;
  let wake = () => {};
  for (const name of ["changed", "screen"]) {
    addEventListener(name, () => {
      isStale = true;
      wake();
    });
  }
  for (;;) {
    isStale = false;
    if (!known.isLocked && !document.hidden && (!screen || screen === known.screen)) await refresh().catch(reportBug);
    if (!isStale) await new Promise((resolve) => setTimeout((wake = resolve), intervalMs));
  }
}

// A failed request needs no report of its own: the line's state says what is wrong, and the next round tries again.
function reportBug(error) {
  if (error.status === undefined) reportError(error);
}

async function refreshLine() {
  const wasWell = known.line?.can_inspect;
  const wasOffline = known.line === null;
  const ask = (path, query) => call("GET", path, { query, timeoutMs: SILENCE_MS });
  try {
    const [line, results] = await Promise.all([ask("line"), ask("results", { limit: 10 })]);
    Object.assign(known, { line, role: line.role });
    known.result = results.find(isOfLine) ?? null;
    if (wasOffline || (wasWell === false && line.can_inspect)) announce("recovered");
  } catch (error) {
    known.line = error.status === 401 ? undefined : null;
  }
  announce("line");
}

let [productsAsked, productsShown] = [0, 0];

export async function refreshProducts() {
  const turn = ++productsAsked;
  const products = await get("products");
  if (turn < productsShown) return; // It was overtaken by a later answer.
  [known.products, productsShown] = [products, turn];
  announce("products");
}

export function watchStation() {
  // A hidden tab asks nothing, so what it knew must not be on the screen when it comes back.
  document.addEventListener("visibilitychange", () => {
    known.line = undefined;
    announce("line");
    announce("changed");
  });
  announce("line");
  keepDoing(refreshLine, LINE_EVERY_MS);
  keepDoing(refreshProducts, PRODUCTS_EVERY_MS);
}
