// The list of changes to the station, and undoing the last one.

import { $, element, fillFrom } from "../shared/dom.js";
import { act, ask, say } from "../shared/messages.js";
import { keepDoing, known } from "../shared/state.js";
import { call, get } from "../shared/station.js";
import { moment, sentence } from "../shared/words.js";

const EVERY_MS = 3000;
const CHANGES = 20;

async function showChanges() {
  const changes = await get("history/changes", { limit: CHANGES });
  const row = ({ time, summary }) => element("li", {}, element("time.dim", {}, moment(time)), sentence(summary));
  fillFrom($("change-list"), changes, () =>
    changes.length ? changes.map(row) : [element("li.dim", {}, "None so far.")],
  );
}

$("undo").onclick = act(async () => {
  const change = await get("rollback");
  if (!change) throw new Error("There is nothing to undo.");
  if (!(await ask("Undo this change?", sentence(change.what), "Undo it"))) return;
  // With the id, the station refuses if someone else has made a change meanwhile.
  await call("POST", "rollback", { query: { id: change.id } });
  say(`Undone: ${sentence(change.what)}`);
});
addEventListener("products", () => ($("undo").disabled = !known.products.can_roll_back));
keepDoing(showChanges, EVERY_MS, "products");
