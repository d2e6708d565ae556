// What a finished lesson says to the engineer.

import { element } from "../shared/dom.js";
import { count, sentence } from "../shared/words.js";

const UNUSED = "that repeated another, had been learned before, or did not fit in one lesson";

// `given` is the number of good photos that it was asked to learn.
export function lessonOf(lesson, given) {
  const { task, photos_used, left_out_because, threshold_before, is_blind } = lesson;
  const leftOut = Object.entries(left_out_because).map(([name, reason]) => `Left out ${name}: ${reason}`);
  const unused = given - photos_used - leftOut.length;
  const before = threshold_before === null ? "" : `, and was ${threshold_before.toFixed(2)}`;
  const paragraph = (kind, text) => text && element(kind, {}, sentence(text));
  return [
    paragraph("p.refusal", is_blind && lesson.sensitivity),
    paragraph("p.lead", `Learned ${task.name} from ${count(photos_used, "photo")}.`),
    paragraph("p", lesson.finding),
    paragraph("p", `Its threshold is ${task.threshold.toFixed(2)}${before}`),
    paragraph("p", !is_blind && lesson.sensitivity),
    ...leftOut.map((text) => paragraph("p", text)),
    paragraph("p", unused > 0 && `Not used: ${count(unused, "photo")} ${UNUSED}`),
  ];
}
