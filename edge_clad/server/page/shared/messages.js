// Telling and asking the user, always within the visible screen.

import { $, element } from "./dom.js";
import { announce } from "./state.js";

const PASSING_MS = 12_000;
const message = $("message");
const text = $("message-text");
let timer;

// A `refusal` stays until the next action. `news` and an `outage` go by themselves.
export function say(words, kind = "news") {
  // Whatever lies outside an open dialog is covered by it.
  ([...document.querySelectorAll("dialog[open]")].pop() ?? document.body).append(message);
  text.textContent = words;
  message.className = kind;
  message.hidden = false;
  clearTimeout(timer);
  if (kind !== "refusal") timer = setTimeout(clearMessage, PASSING_MS);
}

export function clearMessage() {
  message.hidden = true;
}

// Wraps what a user does: shows what stopped it, and ignores a second press while it runs.
export function act(work) {
  let isRunning = false;
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    if (isRunning && event instanceof Event) return;
    isRunning = true;
    clearMessage();
    try {
      await work(event);
    } catch (error) {
      say(error.message, [0, 503].includes(error.status) ? "outage" : "refusal");
    }
    isRunning = false;
    announce("changed");
  };
}

export function openDialog(kind, ...children) {
  const dialog = element(`dialog.${kind}`, { onclose: () => dialog.remove() }, ...children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function ask(question, explanation, yes) {
  const dialog = openDialog(
    "question",
    element("h2", {}, question),
    element("p", {}, explanation),
    element(
      "div.actions",
      {},
      element("button", { onclick: () => dialog.close() }, "Cancel"),
      element("button.primary", { onclick: () => dialog.close("yes") }, yes),
    ),
  );
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

$("message-close").onclick = clearMessage;
addEventListener("recovered", () => message.className === "outage" && clearMessage());
