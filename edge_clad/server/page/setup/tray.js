// One kind of photo that is collected for learning, from files or the camera. The photos stay in the browser until then.

import { acceptDrops, element, fileButton, fill, pause } from "../shared/dom.js";
import { act } from "../shared/messages.js";
import { cameraNames, known } from "../shared/state.js";
import { get } from "../shared/station.js";
import { count, size } from "../shared/words.js";

// The station's limits for one upload.
const MAX_PHOTOS = 1000;
const MAX_BYTES = 255 * 2 ** 20;
const trays = [];

const isClutter = ({ name }) => name.startsWith(".") || ["Thumbs.db", "desktop.ini"].includes(name);
const bytesOf = (files) => files.reduce((sum, file) => sum + file.size, 0);

function requireRoom(files) {
  const all = [...files, ...trays.flatMap((each) => each.files())];
  if (all.length <= MAX_PHOTOS && bytesOf(all) <= MAX_BYTES) return;
  const limit = `${count(MAX_PHOTOS, "photo")} and ${size(MAX_BYTES)}`;
  throw new Error(
    `The station takes up to ${limit} at a time. Learn fewer first, and then add the rest under the same name.`,
  );
}

// `field` is the photos' name in the upload. With `isSeries`, the camera can take many at intervals.
export function tray({ field, title, advice, isSeries }) {
  const tiles = new Map();
  const files = () => [...tiles.keys()];
  const tally = element("span.tally");
  const shelf = element("div.shelf");
  const status = element("p", { role: "status" });
  const cameras = element("select", { ariaLabel: "Camera", hidden: true });
  const wanted = element("input", {
    type: "number",
    min: 1,
    max: MAX_PHOTOS,
    value: 30,
    required: true,
    ariaLabel: "Photos",
  });
  const interval = element("input", {
    type: "number",
    min: 0,
    step: "any",
    value: 1,
    required: true,
    ariaLabel: "Seconds",
  });
  const stop = element("button", { type: "button", hidden: true, onclick: () => (stop.hidden = true) }, "Stop");
  let taken = 0;

  function add(given) {
    const photos = given.filter((file) => !isClutter(file));
    requireRoom(photos);
    for (const file of photos) {
      const image = element("img", { src: URL.createObjectURL(file), alt: file.name, loading: "lazy" });
      tiles.set(
        file,
        element("button.thumbnail", { title: `Remove ${file.name}`, onclick: () => remove(file) }, image),
      );
      shelf.append(tiles.get(file));
    }
    showTally();
  }

  function remove(file) {
    URL.revokeObjectURL(tiles.get(file).firstChild.src);
    tiles.get(file).remove();
    tiles.delete(file);
    showTally();
  }

  const showTally = () => fill(tally, tiles.size && count(tiles.size, "photo"));

  async function takeOne() {
    const png = await get("camera", { full: true, camera: cameras.value });
    add([new File([png], `camera-${field}-${++taken}.png`, { type: png.type })]);
  }

  async function takeSeries() {
    const total = wanted.valueAsNumber;
    let done = 0;
    stop.hidden = false;
    try {
      while (done < total && !stop.hidden) {
        await takeOne();
        status.textContent = `Took ${++done} of ${count(total, "photo")}.`;
        if (done < total) await pause(1000 * interval.valueAsNumber);
      }
    } catch (error) {
      status.textContent = `Took only ${done} of ${count(total, "photo")}. ${error.message}`;
    }
    stop.hidden = true;
  }

  const series = [
    element("button", {}, "Take"),
    wanted,
    "photos,",
    element("label.inline", {}, "one every", interval, "s"),
    stop,
  ];
  const box = element(
    "section.tray",
    {},
    element("div.heading", {}, element("h3", {}, title), tally),
    element("p.dim", {}, advice),
    element(
      "div.row",
      {},
      fileButton("Choose photos", act(add)),
      cameras,
      element("button.with-camera", { onclick: act(takeOne) }, "Take one"),
      isSeries && element("form.row.with-camera", { onsubmit: act(takeSeries) }, ...series),
    ),
    status,
    shelf,
  );
  box.dataset.field = field;
  acceptDrops(box, act(add));
  addEventListener("line", () => {
    const names = cameraNames();
    if (!known.line || names.length === cameras.length) return;
    fill(cameras, ...names.map((name) => new Option(name, name))).hidden = names.length < 2;
  });

  function clear() {
    files().forEach(remove);
    fill(status);
  }

  trays.push({ box, field, files, add, clear, camera: () => cameras.value, stop: () => stop.click() });
  return trays.at(-1);
}
