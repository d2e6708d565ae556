// Starts the page: the four screens, and the bar and the warning that they share.

import "./history/history.js";
import "./products/products.js";
import "./run/counts.js";
import "./run/expected.js";
import "./run/run.js";
import "./setup/setup.js";
import "./shared/login.js";
import { $, setText } from "./shared/dom.js";
import { clearMessage } from "./shared/messages.js";
import { announce, cameraNames, known, watchStation } from "./shared/state.js";
import { NO_ANSWER, sentence } from "./shared/words.js";

function showScreen() {
  const wanted = location.hash.slice(1);
  const isAllowed = $(`${wanted}-screen`) && !(wanted === "setup" && known.role === "operator");
  known.screen = isAllowed ? wanted : "run";
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.hash.slice(1);
    link.ariaCurrent = name === known.screen ? "page" : null;
    $(`${name}-screen`).hidden = name !== known.screen;
  }
  clearMessage();
  announce("screen");
}

function showProblems() {
  const { line, screen, products } = known;
  const problems = line === null ? [NO_ANSWER] : (line?.problems ?? []);
  const isInBanner = screen === "run" && !line?.can_inspect;
  const isNew = line && products?.tasks.length === 0;
  setText($("problems"), isInBanner || isNew ? "" : problems.map(sentence).join(" "));
}

addEventListener("hashchange", showScreen);
addEventListener("line", () => {
  if (known.role && document.body.dataset.role !== known.role) {
    document.body.dataset.role = known.role;
    showScreen();
  }
  if (known.line) document.body.classList.toggle("has-camera", cameraNames().length > 0);
  showProblems();
});
// A file that is dropped beside its target would else replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());

showScreen();
watchStation();
