// One recorded result, where it can be flagged or corrected. It covers the banner, which is about another part.

import { element, facts, fill } from "../shared/dom.js";
import { act, openDialog } from "../shared/messages.js";
import { figuresOf, note, persistently, tag } from "../shared/picture.js";
import { call } from "../shared/station.js";
import { fileName, markOf, moment, productOf, reasonOf, scoreOf } from "../shared/words.js";
import { offerCorrection } from "./correction.js";

// A flag or a correction is written into `result`, and then `onMarked` is called.
export function openResult(result, onMarked = () => {}) {
  const truth = result.verdict === "good" ? "defect" : "good";
  const frame = element("div.frame");
  const mark = element("em.mark");
  const correction = element("div.correction.engineer");
  const flag = element("button", { onclick: act(toggleFlag) });
  const heat = element("button", { ariaPressed: true, onclick: toggleHeat }, "Heat map");
  const close = element("button", { onclick: () => dialog.close(), autofocus: true }, "Close");
  const dialog = openDialog(
    "result",
    element(
      "div.heading",
      {},
      element("h2", {}, `Result of ${moment(result.time)}`),
      element("div.row", {}, heat, close),
    ),
    frame,
    element("aside", {}, element("div.row", {}, tag(result.verdict), mark), factsOf(result), flag, correction),
  );

  async function showPicture() {
    const kind = () => (heat.ariaPressed === "true" ? "overlay" : "image");
    const wanted = kind();
    fill(frame, note("Loading the picture"));
    const figures = await persistently(
      () => figuresOf(result, wanted),
      () => dialog.open && kind() === wanted,
    );
    if (!figures) return;
    fill(frame, ...figures);
    // Nobody is asked about a part that they cannot see.
    const canOffer = frame.querySelector("img") && !result.error && !correction.hasChildNodes();
    if (canOffer) offerCorrection(correction, result, truth, () => showMark({ corrected: truth }));
  }

  function toggleHeat() {
    heat.ariaPressed = heat.ariaPressed !== "true";
    showPicture();
  }

  function showMark(change) {
    Object.assign(result, change);
    fill(mark, markOf(result));
    flag.textContent = result.flag
      ? "Remove the flag"
      : truth === "good"
        ? "Flag: this was good"
        : "Flag: this was a defect";
    onMarked();
  }

  async function toggleFlag() {
    const as = result.flag ? null : truth;
    await call("POST", `results/${result.id}/flag`, { json: { as } });
    showMark({ flag: as });
  }

  showMark({});
  showPicture();
}

function factsOf(result) {
  return facts([
    ["Reason", result.verdict !== "good" && (result.error ?? reasonOf(result))],
    ["Product", productOf(result)],
    ["Measured", scoreOf(result)],
    ["Serial", result.serial],
    ["Lot", result.lot],
    ["Source", fileName(result)],
    ["Model", result.model],
  ]);
}
