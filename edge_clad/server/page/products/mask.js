// One product's mask: shown over a picture of that product, and painted on no other. It is fixed to the frame or,
// with `onPart`, moves with the part.

import { element, fileButton, fill, setText } from "../shared/dom.js";
import { act, openDialog, say } from "../shared/messages.js";
import { decoded, note } from "../shared/picture.js";
import { known } from "../shared/state.js";
import { call, get, nullIfMissing, tryPhoto } from "../shared/station.js";
import { maskLayer, painter } from "./painter.js";
import { viewsOf } from "./views.js";

export function maskCard(task, onPart) {
  const query = { task, on_part: onPart };
  const frame = element("div.frame");
  const about = element("p.dim");
  const paint = element("button", { onclick: act(edit), disabled: true }, onPart ? "Paint on the part" : "Paint the mask");
  const buttons = element("div.row.engineer", {}, fileButton("Use another photo", act(usePhoto)), paint);
  const card = element(
    "section.card.mask",
    {},
    element("div.heading", {}, element("h2", {}, onPart ? "Mask on the part" : "Mask on the frame"), buttons),
    about,
    frame,
  );
  const storedMask = () => get("products/ignore", query).catch(nullIfMissing);
  const aligned = (body) => call("POST", "products/aligned", { query: { task }, body });
  let photo = null;
  let product;

  async function update(newest) {
    product = newest;
    await show().catch(() => {}); // The next update asks again.
  }

  async function show() {
    const mask = product.has_mask && (await storedMask());
    setText(about, describe(product, mask, onPart));
    photo ??= await (onPart ? newestPart() : newestPicture(task, "overlay"));
    const image = photo && (await decoded(photo));
    const layer = mask && (await maskLayer(mask, image));
    fill(
      frame,
      image || layer
        ? element("figure", {}, image, layer)
        : note("Inspect one of these parts, or use a photo, to paint on."),
    );
    paint.disabled = !image;
  }

  // An operator may not send photos, and sees the mask alone.
  async function newestPart() {
    const picture = known.role === "engineer" && (await newestPicture(task, "image"));
    return picture ? aligned(picture).catch(() => null) : null;
  }

  async function usePhoto([file]) {
    const result = await tryPhoto(file, task);
    if (result.recognised !== task) throw new Error(result.error ?? `That photo does not show ${task}.`);
    photo = onPart ? await aligned(file) : result.overlay;
    await show();
  }

  async function edit() {
    const image = await decoded(photo);
    const { canvas, tools, isChanged, toPng } = painter(await maskLayer(await storedMask(), image));
    const save = act(async () => {
      if (isChanged()) {
        const body = await toPng();
        await call(body ? "PUT" : "DELETE", "products/ignore", { query, body });
      }
      dialog.close();
      say(isChanged() ? `Saved the mask of ${task}.` : "The mask has not changed.");
    });
    const ends = [
      element("button", { onclick: () => dialog.close() }, "Cancel"),
      element("button.primary", { onclick: save }, "Save mask"),
    ];
    const dialog = openDialog(
      "painting",
      element("h2", {}, `Paint what not to inspect on ${task}`),
      element("div.frame", {}, element("figure", {}, image, canvas)),
      element("div.heading", {}, tools, element("div.row", {}, ...ends)),
    );
  }

  return { card, update };
}

function describe({ located }, mask, onPart) {
  const use = onPart
    ? " This mask moves and turns with the part. Use it for a date code or a label."
    : " This mask stays where it is, and does not follow the part. Use it for a rail or a reflection.";
  return (mask ? "The blue region is not inspected." : "Nothing is painted.") + (located ? use : "");
}

async function newestPicture(task, kind) {
  const pictured = (results) =>
    viewsOf(
      task,
      results.filter((result) => result.has_image),
    )[0];
  const view = pictured(await get("results")) ?? pictured((await get("history", { task, limit: 100 })).results);
  return view && get(`results/${view.id}/${kind}`);
}
