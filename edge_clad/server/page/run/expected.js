// The expected product and the lot. They are the line's own state, which these controls only show and ask to change.

import { $, element, fillFrom, fillOptions } from "../shared/dom.js";
import { act } from "../shared/messages.js";
import { known, productNames } from "../shared/state.js";
import { call } from "../shared/station.js";

const change = (json) => call("PATCH", "line", { json });

function chooser(camera) {
  const select = element("select", { onchange: act(() => change({ camera, task: select.value || null })) });
  return element("label.inline", {}, camera ? `Expect at ${camera}` : "Expect", select);
}

addEventListener("line", () => {
  const { line } = known;
  if (!line) return;
  // Several cameras each have a product of their own.
  const places = line.cameras.length > 1 ? line.cameras : [{ name: null, task: line.task }];
  const names = places.map(({ name }) => name);
  fillFrom($("expected"), names, () => names.map(chooser));
  $("expected")
    .querySelectorAll("select")
    .forEach((select, index) => {
      const task = places[index].task ?? "";
      fillOptions(select, [...new Set([...productNames(), task].filter(Boolean))], "any product");
      if (select.value !== task) select.value = task;
      select.disabled = line.role !== "engineer";
    });
  if (document.activeElement !== $("lot")) $("lot").value = line.lot ?? "";
  $("lot").disabled = line.role !== "engineer";
});

$("lot").onchange = act(() => change({ lot: $("lot").value.trim() || null }));
