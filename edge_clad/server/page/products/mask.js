// One product's mask: shown over a picture of that product, and painted on no other.

import { element, fileButton, fill, setText } from "../shared/dom.js";
import { act, openDialog, say } from "../shared/messages.js";
import { decoded, note } from "../shared/picture.js";
import { call, get, nullIfMissing, tryPhoto } from "../shared/station.js";
import { maskLayer, painter } from "./painter.js";
import { viewsOf } from "./views.js";

export function maskCard(task) {
  const frame = element("div.frame");
  const about = element("p.dim");
  const paint = element("button", { onclick: act(edit), disabled: true }, "Paint the mask");
  const buttons = element("div.row.engineer", {}, fileButton("Use another photo", act(usePhoto)), paint);
  const card = element(
    "section.card.mask",
    {},
    element("div.heading", {}, element("h2", {}, "Mask"), buttons),
    about,
    frame,
  );
  const storedMask = () => get("products/ignore", { task }).catch(nullIfMissing);
  let photo = null;
  let product;

  async function update(newest) {
    product = newest;
    await show().catch(() => {}); // The next update asks again.
  }

  async function show() {
    const mask = product.has_mask && (await storedMask());
    setText(about, describe(product, mask));
    photo ??= await newestPicture(task);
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

  async function usePhoto([file]) {
    const result = await tryPhoto(file, task);
    if (result.recognised !== task) throw new Error(result.error ?? `That photo does not show ${task}.`);
    photo = result.overlay;
    await show();
  }

  async function edit() {
    const image = await decoded(photo);
    const { canvas, tools, isChanged, toPng } = painter(await maskLayer(await storedMask(), image));
    const save = act(async () => {
      if (isChanged()) {
        const body = await toPng();
        await call(body ? "PUT" : "DELETE", "products/ignore", { query: { task }, body });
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

function describe({ has_mask, located }, frameMask) {
  const none = has_mask ? "It has a mask that moves with the part, which is not shown here." : "There is no mask.";
  const fixed = located ? " What you paint stays fixed to the frame, and does not follow the part." : "";
  return (frameMask ? "The blue region is not inspected." : none) + fixed;
}

async function newestPicture(task) {
  const pictured = (results) =>
    viewsOf(
      task,
      results.filter((result) => result.has_image),
    )[0];
  const view = pictured(await get("results")) ?? pictured((await get("history", { task, limit: 100 })).results);
  return view && get(`results/${view.id}/overlay`);
}
