// Painting a mask on a canvas, with a mouse, a pen or one finger.

import { element } from "../shared/dom.js";

const PAINT = [41, 182, 246];
const PALM_PX = 60;
const UNDO_STROKES = 10;
// A stroke's soft edge reaches past its width, so an eraser of the same width would leave a fringe.
const ERASER_EXTRA_PX = 3;

const penOf = (canvas) => canvas.getContext("2d", { willReadFrequently: true });
const pixelsOf = (canvas) => penOf(canvas).getImageData(0, 0, canvas.width, canvas.height);

// Makes each pixel wholly painted or wholly clear, by one of its four channels.
function harden(canvas, channel) {
  const pixels = pixelsOf(canvas);
  const [painted] = new Uint32Array(Uint8Array.of(...PAINT, 255).buffer);
  const whole = new Uint32Array(pixels.data.buffer);
  for (let at = 0; at < whole.length; at++) whole[at] = pixels.data[4 * at + channel] > 127 ? painted : 0;
  penOf(canvas).putImageData(pixels, 0, 0);
}

// The stored mask, which may be null, as a canvas that fits over `image`.
export async function maskLayer(png, image) {
  const mask = png && (await createImageBitmap(png));
  const [width, height] = image ? [image.naturalWidth, image.naturalHeight] : [mask?.width, mask?.height];
  const canvas = element("canvas", { width, height });
  if (mask) {
    penOf(canvas).drawImage(mask, 0, 0, width, height);
    harden(canvas, 0);
  }
  return canvas;
}

export function painter(canvas) {
  const pen = penOf(canvas);
  const original = pixelsOf(canvas).data;
  const earlier = [];
  const brush = element("input", { type: "range", min: 1, max: 25, value: 8 });
  const erase = element("input", { type: "checkbox" });
  let stroke = null;

  function remember() {
    if (earlier.push(pixelsOf(canvas)) > UNDO_STROKES) earlier.shift();
  }

  function undo() {
    if (earlier.length) pen.putImageData(earlier.pop(), 0, 0);
  }

  function clear() {
    remember();
    pen.clearRect(0, 0, canvas.width, canvas.height);
  }

  // The canvas is centred in its element, with its own proportions.
  function place({ clientX, clientY }) {
    const box = canvas.getBoundingClientRect();
    const zoom = Math.min(box.width / canvas.width, box.height / canvas.height);
    return [
      (clientX - box.x - box.width / 2) / zoom + canvas.width / 2,
      (clientY - box.y - box.height / 2) / zoom + canvas.height / 2,
    ];
  }

  function extend(event) {
    pen.beginPath();
    // A line of no length is not drawn, and a tap must leave a dot.
    pen.moveTo(stroke.end[0] + 0.01, stroke.end[1]);
    pen.lineTo(...(stroke.end = place(event)));
    pen.stroke();
  }

  function abandon() {
    stroke = null;
    undo();
  }

  const isPalm = (event) => Math.max(event.width, event.height) > PALM_PX;
  const ifPainting = (handle) => (event) => event.pointerId === stroke?.pointerId && handle(event);

  canvas.onpointerdown = (event) => {
    if (stroke || event.button !== 0 || isPalm(event)) return;
    remember();
    canvas.setPointerCapture(event.pointerId);
    stroke = { pointerId: event.pointerId, end: place(event) };
    pen.globalCompositeOperation = erase.checked ? "destination-out" : "source-over";
    const lineWidth = (brush.value * canvas.width) / 100 + (erase.checked ? ERASER_EXTRA_PX : 0);
    Object.assign(pen, { strokeStyle: `rgb(${PAINT})`, lineCap: "round", lineWidth });
    extend(event);
  };
  // A palm lands as a small touch, and then spreads.
  canvas.onpointermove = ifPainting((event) => (isPalm(event) ? abandon() : extend(event)));
  canvas.onpointercancel = ifPainting(abandon);
  canvas.onpointerup = ifPainting(() => {
    stroke = null;
    harden(canvas, 3);
  });

  return {
    canvas,
    tools: element(
      "div.row",
      {},
      element("label.inline", {}, "Brush", brush),
      element("label.inline", {}, erase, "Erase"),
      element("button", { onclick: undo }, "Undo stroke"),
      element("button", { onclick: clear }, "Clear"),
    ),
    isChanged: () => pixelsOf(canvas).data.some((value, at) => value !== original[at]),
    // Null if nothing is painted.
    toPng: async () => (pixelsOf(canvas).data.some(Boolean) ? new Promise((resolve) => canvas.toBlob(resolve)) : null),
  };
}
