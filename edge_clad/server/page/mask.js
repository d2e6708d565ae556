// Painting the ignore mask over the picture that is shown.

import { $, act, call } from "./common.js";

const canvas = $("paint");
const pen = canvas.getContext("2d", { willReadFrequently: true });
const PAINT = "#29b6f6";
let task = null;

function setPainting(on) {
  canvas.hidden = $("painting").hidden = !on;
  $("viewing").hidden = on;
}

$("mask-edit").onclick = act(async () => {
  if ($("picture").hidden) throw new Error("Inspect a photo of the product first, to paint on.");
  task = $("product").value;
  canvas.width = $("picture").naturalWidth;
  canvas.height = $("picture").naturalHeight;
  const stored = await call("GET", "products/ignore", { task }).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (stored) {
    pen.drawImage(await createImageBitmap(stored), 0, 0, canvas.width, canvas.height);
    const pixels = pen.getImageData(0, 0, canvas.width, canvas.height);
    for (let at = 0; at < pixels.data.length; at += 4) pixels.data.set([41, 182, 246, pixels.data[at] > 127 ? 255 : 0], at);
    pen.putImageData(pixels, 0, 0);
  }
  setPainting(true);
  canvas.scrollIntoView({ block: "center" });
});

function place(event) {
  return [(event.offsetX * canvas.width) / canvas.clientWidth, (event.offsetY * canvas.height) / canvas.clientHeight];
}

function strokeTo(event) {
  pen.lineTo(...place(event));
  pen.stroke();
  pen.beginPath();
  pen.moveTo(...place(event));
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pen.globalCompositeOperation = $("erase").checked ? "destination-out" : "source-over";
  Object.assign(pen, { strokeStyle: PAINT, lineCap: "round", lineWidth: ($("brush").value * canvas.width) / 100 });
  pen.beginPath();
  pen.moveTo(...place(event));
  strokeTo(event);
};
canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && strokeTo(event);

$("mask-clear").onclick = () => pen.clearRect(0, 0, canvas.width, canvas.height);
$("mask-cancel").onclick = () => setPainting(false);
$("mask-save").onclick = act(async () => {
  const isEmpty = !pen.getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
  const png = isEmpty ? undefined : await new Promise((resolve) => canvas.toBlob(resolve));
  await call(isEmpty ? "DELETE" : "PUT", "products/ignore", { task }, png);
  setPainting(false);
});
