// Asking for a token. Nothing of the station is on the screen meanwhile.

import { $, setText } from "./dom.js";
import { clearMessage } from "./messages.js";
import { announce, known } from "./state.js";
import { call, storedToken } from "./station.js";

const WRONG_TOKEN = "That is not one of this station's tokens.";

function setLocked(isLocked) {
  known.isLocked = $("app").hidden = isLocked;
  $("login").hidden = !isLocked;
}

addEventListener("locked", () => {
  if (known.isLocked) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  $("login-refusal").textContent = storedToken() ? "The station no longer takes your token." : "";
  sessionStorage.removeItem("token");
  clearMessage();
  setLocked(true);
  known.line = undefined;
  announce("line");
  $("token").focus();
});

$("login").onsubmit = async (event) => {
  event.preventDefault();
  // A header cannot hold other characters, and neither can a token.
  const token = $("token")
    .value.trim()
    .replace(/[^!-~]/g, "?");
  $("login-refusal").textContent = "";
  try {
    await call("GET", "line", { token });
  } catch (error) {
    $("login-refusal").textContent = error.status === 401 ? WRONG_TOKEN : error.message;
    return $("token").select();
  }
  sessionStorage.setItem("token", token);
  $("token").value = "";
  setLocked(false);
  announce("changed");
};

$("sign-out").onclick = () => {
  sessionStorage.removeItem("token");
  location.reload();
};

addEventListener("line", () => {
  $("sign-out").hidden = !(storedToken() && known.role);
  setText($("role"), $("sign-out").hidden ? "" : `Signed in as ${known.role}`);
});
