// Teaching the station that a recorded verdict was wrong.

import { element, fill, fillOptions } from "../shared/dom.js";
import { runJob } from "../shared/jobs.js";
import { act } from "../shared/messages.js";
import { progressIn } from "../shared/progress.js";
import { productNames } from "../shared/state.js";
import { get } from "../shared/station.js";
import { percent, scoreOf } from "../shared/words.js";

const WORDS = {
  good: ["The station will learn the part in this picture, and pass parts like it.", "Learn it as good"],
  defect: ["The station will reject parts that look as bad as the one in this picture.", "Confirm the defect"],
};

// `truth` is what the part really was. The question, the progress and the outcome all appear in `holder`.
export function offerCorrection(holder, result, truth, onCorrected) {
  const [effect, verb] = WORDS[truth];
  const views = result.views ?? [];
  const camera = element("select", { required: true, onchange: suggestProduct });
  const product = element("select", { required: true });
  const outcome = element("div", { role: "status" });
  const form = element(
    "form",
    { onsubmit: act(correct) },
    element("p.dim", {}, effect),
    views.length && element("label.field", {}, "Camera", camera),
    element("label.field", {}, "Product", product),
    element("button.primary", {}, verb),
  );
  // The picture of the camera that decided is the result's own.
  const chosen = () => views.find((view) => view.camera === camera.value && view.camera !== result.camera) ?? result;

  // Only a part that was recognised has a product. Any other guess could teach one product another's part.
  function suggestProduct() {
    const { verdict, task, recognised } = chosen();
    product.value = verdict !== "unknown" && task === recognised ? task : "";
  }

  async function correct() {
    const query = { task: product.value, as: truth, result: chosen().id };
    form.hidden = true;
    try {
      const [after] = await runJob("correct", { query }, progressIn(outcome));
      fill(outcome, element("p", {}, outcomeOf(after, truth)));
      onCorrected();
      outcome.append(element("p.dim", {}, await costOf(query.task)));
    } catch (error) {
      form.hidden = false;
      fill(outcome, element("p.refusal", {}, error.message));
    }
  }

  fillOptions(
    camera,
    views.map((view) => view.camera),
    "Choose the picture",
  );
  fillOptions(product, productNames(), "Choose its product");
  suggestProduct();
  fill(holder, element("h2", {}, "Correct the station"), form, outcome);
}

async function costOf(task) {
  const product = (await get("products").catch(() => null))?.tasks.find(({ name }) => name === task);
  return product && `About ${percent(product.expected_false_rejects)} of good parts are now expected to be rejected.`;
}

function outcomeOf(after, truth) {
  if ((after.verdict === "good") === (truth === "good")) {
    return `Corrected. This part is now ${truth === "good" ? "passed" : "rejected"}: ${scoreOf(after)}.`;
  }
  const remedy = truth === "good" ? "Mask that region or raise the threshold" : "Lower the threshold";
  return `Recorded, but the verdict has not changed: ${scoreOf(after)}. ${remedy} under Products.`;
}
