// What the banner says. It is green only for a fresh verdict on the part that is in the picture.

import { NO_ANSWER, clock, count, joined, productOf, reasonOf, scoreOf, sentence } from "../shared/words.js";

// On a stopped belt, the part under the camera may no longer be the one that was judged.
const GOOD_FOR_MS = 30_000;

const neutral = (word, headline, details = "") => ({ verdict: "none", word, headline, details });
const fault = (word, headline, details) => ({ verdict: "fault", word, headline, details });

function isExpected(result, line) {
  const taskAt = (camera) => line.cameras.find(({ name }) => name === camera)?.task ?? line.task;
  return [result, ...result.views].every((view) => [null, view.task].includes(taskAt(view.camera)));
}

// `faultAt` and `changeoverAt` are the station's times of the last fault, and of the last change of the expected product.
export function bannerOf({ line, result, isNew, isLive, faultAt, changeoverAt }) {
  if (line === undefined) return neutral("WAIT", "Connecting to the station");
  if (line === null) return fault("OFFLINE", "No verdict is known", NO_ANSWER);
  if (isNew) return neutral("SET UP", "No product has been learned", "An engineer can add one under Set-up.");
  if (!line.can_inspect) return fault("FAULT", "Parts are not being inspected", line.problems.map(sentence).join(" "));
  if (isLive) return neutral("LIVE", "The camera's picture", "Verdicts are not shown in live view.");
  if (!result) return neutral("READY", "Waiting for the first part");

  const time = Date.parse(result.time);
  const isOfOldProduct = time <= changeoverAt && !isExpected(result, line);
  const isOutdated = Date.parse(line.now) - time > GOOD_FOR_MS || time <= faultAt || isOfOldProduct;
  if (result.verdict === "good" && isOutdated) {
    return neutral("READY", "Waiting for the next part", `The last one passed at ${clock(result.time)}.`);
  }
  if (!result.counts) return neutral("NO PART", "Waiting for the next part");
  const parts = result.parts.length > 1 && count(result.parts.length, "part");
  return {
    verdict: result.verdict,
    word: result.reason === "empty" ? "NO PART" : result.verdict.toUpperCase(),
    headline: joined(result.verdict !== "good" && result.reason !== "empty" && reasonOf(result), productOf(result)),
    details: joined(clock(result.time), result.serial, parts, result.error ? sentence(result.error) : scoreOf(result)),
  };
}
