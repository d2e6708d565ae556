// A result's picture, with each part outlined in its verdict's colour.

import { element, fill, pause, shape } from "./dom.js";
import { call, get, nullIfMissing } from "./station.js";
import { joined, reasonOf } from "./words.js";

const RETRY_MS = 1000;
const THUMBNAIL_PX = 240;

export const note = (text) => element("p.note", {}, text);

export function tag(verdict) {
  const made = element("b.tag", {}, verdict.toUpperCase());
  made.dataset.verdict = verdict;
  return made;
}

// From a Blob or a data URL. It is decoded first, so that it appears whole and at once.
export async function decoded(source) {
  const image = element("img", { alt: "", src: source instanceof Blob ? URL.createObjectURL(source) : source });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

export function outlined(image, { width, height, parts = [], camera, passage }) {
  const unit = Math.max(width, height) / 100;
  const located = parts.filter((part) => part.outline.length || part.width < width || part.height < height);
  // A tracked part's verdict says nothing of its neighbours, so they are put in the shade.
  const holes = [{ x: 0, y: 0, width, height, outline: [] }, ...located];
  const shade = passage && shape("path", { d: holes.map((each) => `M${cornersOf(each)}Z`).join(" ") });
  const outlines = located.map((part) => outline(part, unit));
  const layer = shape("svg", { viewBox: `0 0 ${width} ${height}` }, shade, ...outlines);
  return element("figure", {}, image, layer, camera && element("figcaption", {}, camera));
}

function cornersOf({ x, y, width, height, outline }) {
  const [right, bottom] = [x + width, y + height];
  return outline.length ? outline.join(" ") : `${x},${y} ${right},${y} ${right},${bottom} ${x},${bottom}`;
}

function outline(part, unit) {
  const { x, y } = part;
  const place = {
    x: Math.max(unit, x),
    y: Math.max(4 * unit, y - unit),
    "font-size": 3 * unit,
    "stroke-width": 0.7 * unit,
  };
  return shape(
    "g",
    { "data-verdict": part.verdict },
    shape("polygon", { points: cornersOf(part) }),
    shape("text", place, joined(reasonOf(part), part.score?.toFixed(2))),
  );
}

// One figure for each camera. `kind` is "overlay" or "image".
export async function figuresOf(result, kind, signal) {
  const views = result.views?.length ? result.views : [{ ...result, camera: null }];
  const figure = async (view) => {
    const blob = await call("GET", `results/${view.id}/${kind}`, { signal }).catch(nullIfMissing);
    const why = view.error ? "There is no picture." : "This picture was not kept.";
    return blob ? outlined(await decoded(blob), view) : note(joined(view.camera, why));
  };
  return Promise.all(views.map(figure));
}

// Tries until it works, or until nobody wants it any more, which gives null.
export async function persistently(load, isWanted) {
  do {
    const loaded = await load().catch(() => undefined);
    if (loaded !== undefined) return isWanted() ? loaded : null;
    await pause(RETRY_MS);
  } while (isWanted());
  return null;
}

// Thumbnails load one after another, so that they never hold up the request for the verdict.
let queue = Promise.resolve();

export function thumbnail(result) {
  const holder = element("span.thumbnail");
  const load = async () => {
    const query = { px: THUMBNAIL_PX };
    const blob = holder.isConnected && (await get(`results/${result.id}/overlay`, query).catch(nullIfMissing));
    return blob ? decoded(blob) : null;
  };
  const inTurn = () => (queue = queue.then(load, load));
  if (!result.error) persistently(inTurn, () => holder.isConnected).then((image) => fill(holder, image));
  return holder;
}
