// The station's terms and numbers, in an operator's words.

export const NO_ANSWER = "The station does not answer. Check its power and its network cable.";

const REASONS = {
  surface: "Surface defect",
  shape: "Wrong shape",
  colour: "Wrong colour",
  layout: "Wrong layout",
  wrong_product: "Wrong product",
  stranger: "Unknown object",
  empty: "No part",
  cut_off: "Part cut off",
  blurred: "Blurred picture",
  skipped: "No time to inspect",
};
// A job's stages are named for those who know the method. Any that is not listed here is simply "Learning".
const STAGES = {
  Starting: "Starting",
  "Waiting for parts": "Waiting for parts to pass",
  "Collecting parts": "Taking a photo of each part",
  "Taking photos": "Taking photos",
  "Preparing the backbone": "Getting ready",
  "Finding the part": "Finding the part",
  "Reading photos": "Reading the photos",
  "Looking at the photos": "Looking at the photos",
  "Comparing photos": "Looking at the photos",
  Features: "Looking at the photos",
  Calibrating: "Setting the threshold",
  "Testing on drawn defects": "Testing on drawn defects",
};
const VERDICTS = {
  good: "Good",
  defect: "Defect",
  unknown: "Unknown part",
  error: "Not inspected",
  fault: "Not inspected",
};

const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const sentence = (text) => capitalised(text) + (/[.!?]$/.test(text) ? "" : ".");
export const reasonName = (reason) => REASONS[reason] ?? VERDICTS[reason] ?? capitalised(reason.replaceAll("_", " "));
export const stageName = (stage) => STAGES[stage] ?? "Learning";
export const reasonOf = (result) => reasonName(result.reason ?? result.verdict);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const size = (bytes) => (bytes >= 1e6 ? `${(bytes / 1e6).toFixed(1)} MB` : `${Math.round(bytes / 1e3)} kB`);
export const percent = (share) =>
  `${Number((100 * share).toPrecision(2)).toLocaleString([], { maximumFractionDigits: 4 })}%`;
export const clock = (time) => new Date(time).toLocaleTimeString();
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const fileName = (result) => result.image?.split("/").pop();
export const joined = (...phrases) => phrases.filter(Boolean).join(" · ");

export function scoreOf({ score, threshold }) {
  return score == null || threshold == null
    ? ""
    : `score\u00a0${score.toFixed(2)}, threshold\u00a0${threshold.toFixed(2)}`;
}

export function productOf({ task, recognised }) {
  return task && recognised && task !== recognised ? `${recognised}, not ${task}` : (task ?? "");
}

export function markOf({ flag, corrected }) {
  return corrected ? `Corrected to ${corrected}` : flag ? `Flagged as ${flag}` : "";
}
