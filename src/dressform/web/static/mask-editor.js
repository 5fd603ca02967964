// Edit the mask of the source top, with a pointer or the keyboard.

import { applyAction, selectPerson } from "./actions.js";
import { $, createElement, encodeCanvas, runWithStatus, setImageUrl } from "./dom.js";
import { formatError } from "./messages.js";
import { createId } from "./photos.js";

const MASK_COLOR = [255, 40, 130];
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], " ": [0, 0] };
const dialog = $("#mask-editor"), canvas = $("canvas", dialog), cursor = $(".cursor", dialog), sizeInput = $(".size input", dialog);
const context = canvas.getContext("2d");
let brushPosition = [0.5, 0.5]; // as fractions of the canvas

function moveBrush([x, y], isPainting) {
  if (isPainting) {
    context.globalCompositeOperation = $(":checked", dialog).value;
    Object.assign(context, { strokeStyle: `rgb(${MASK_COLOR})`, lineCap: "round", lineWidth: (canvas.width * sizeInput.value) / 100 });
    context.beginPath();
    context.moveTo(brushPosition[0] * canvas.width, brushPosition[1] * canvas.height);
    context.lineTo(x * canvas.width + 0.01, y * canvas.height); // a line of zero length is not drawn
    context.stroke();
  }
  brushPosition = [x, y];
  Object.assign(cursor.style, { left: `${100 * x}%`, top: `${100 * y}%`, width: `${sizeInput.value}%` });
}

const getPointerPosition = (event) => [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight];
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  brushPosition = getPointerPosition(event);
  moveBrush(brushPosition, true);
};
canvas.onpointermove = (event) => moveBrush(getPointerPosition(event), event.buttons === 1);
canvas.onkeydown = (event) => {
  const direction = KEY_DIRECTIONS[event.key];
  if (!direction) return;
  event.preventDefault();
  const position = brushPosition.map((value, axis) => Math.min(Math.max(value + direction[axis] / 100, 0), 1));
  moveBrush(position, event.shiftKey || event.key === " ");
};
sizeInput.oninput = () => moveBrush(brushPosition, false);

async function drawMask(mask) {
  const bitmap = await createImageBitmap(mask);
  Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  context.drawImage(bitmap, 0, 0);
  const image = context.getImageData(0, 0, canvas.width, canvas.height);
  for (let offset = 0; offset < image.data.length; offset += 4) image.data.set([...MASK_COLOR, image.data[offset]], offset);
  context.putImageData(image, 0, 0);
}

/** Return a PNG that is white where the canvas is painted, and transparent elsewhere. */
function encodeMask() {
  const copy = createElement("canvas", { width: canvas.width, height: canvas.height });
  const copyContext = copy.getContext("2d");
  copyContext.drawImage(canvas, 0, 0);
  Object.assign(copyContext, { globalCompositeOperation: "source-in", fillStyle: "white" }).fillRect(0, 0, copy.width, copy.height);
  return encodeCanvas(copy);
}

/** Run `task`. If it fails, the dialog stays open, with the user's edits, and shows why. */
function runDialogTask(task) {
  return runWithStatus(dialog, () => task().catch((error) => {
    throw error.name === "AbortError" ? error : new Error(formatError(error) ?? error.message);
  }));
}

/** `person` is the value of `usePhoto`. */
export function openMaskEditor({ remote, image }) {
  const applyButton = $("#apply-mask");
  const applyMask = (mask) => selectPerson({ ...remote.photo, mask }).then(() => dialog.close());
  applyButton.onclick = () => runDialogTask(async () => applyMask({ id: createId(), file: await encodeMask() }));
  $("#reset-mask").onclick = () => runDialogTask(() => applyMask(undefined));
  $("#cancel-mask").onclick = dialog.oncancel = () => {
    applyAction({ pendingPerson: null });
    dialog.close();
  };

  applyButton.disabled = canvas.hidden = true;
  setImageUrl($("img", dialog), image.url);
  moveBrush([0.5, 0.5], false);
  dialog.showModal();
  runDialogTask(async () => {
    await drawMask(await remote.fetchImage("mask"));
    applyButton.disabled = canvas.hidden = false;
    canvas.focus();
  });
}
