// A bar with its stage's name, which never goes back.

import { element, fill } from "./dom.js";

// Fills `holder`, and gives the function that moves the bar.
export function progressIn(holder) {
  const stage = element("p", {}, "Starting");
  const bar = element("progress", { value: 0, ariaLabel: "Progress" });
  fill(holder, stage, bar);
  return (name, share) => {
    stage.textContent = name;
    bar.value = Math.max(bar.value, share ?? 0);
  };
}
