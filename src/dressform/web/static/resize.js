// Fit photos and masks to what the server accepts.

import { createElement, encodeCanvas } from "./dom.js";

const MAX_CANVAS_PIXELS = 4096 * 4096; // the limit of Safari on iOS
const FORM_OVERHEAD_BYTES = 2000;

/** Return an upright image whose size is known, or null if the browser cannot read the format. */
async function loadImage(blob) {
  const image = createElement("img", { src: URL.createObjectURL(blob) });
  const isLoaded = await new Promise((resolve) => (image.onload = image.onerror = ({ type }) => resolve(type === "load")));
  URL.revokeObjectURL(image.src);
  return isLoaded ? image : null;
}

function drawResized(image, width, height) {
  const canvas = createElement("canvas", { width, height });
  Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(image, 0, 0, width, height);
  return canvas;
}

function hasTransparency(canvas) {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  for (let offset = 3; offset < data.length; offset += 4) if (data[offset] < 255) return true;
  return false;
}

/** Return `file` itself if it is within the server's limits, or else an upright, smaller copy that keeps its alpha. */
export async function fitToLimits(file, { request_bytes: requestBytes, photo_pixels: maxPixels }) {
  const maxBytes = requestBytes - FORM_OVERHEAD_BYTES;
  const image = await loadImage(file);
  // The server reads more formats than the browser, and explains why it rejects a file.
  const pixelCount = image ? image.naturalWidth * image.naturalHeight : 0;
  if (file.size <= maxBytes && pixelCount <= maxPixels) return file;
  let scale = Math.min(1, Math.sqrt(Math.min(maxPixels, MAX_CANVAS_PIXELS) / pixelCount));
  for (; image && Math.min(image.naturalWidth, image.naturalHeight) * scale >= 32; scale *= 0.75) {
    const canvas = drawResized(image, Math.floor(image.naturalWidth * scale), Math.floor(image.naturalHeight * scale));
    const copy = await encodeCanvas(canvas, hasTransparency(canvas) ? "image/png" : "image/jpeg", 0.95);
    if (copy?.size <= maxBytes) return copy;
  }
  throw new Error(`The file is over the limit of ${requestBytes / 1e6} MB, and the browser cannot shrink it.`);
}

export async function resizeMask(mask, { width, height }) {
  return encodeCanvas(drawResized(await loadImage(mask), width, height));
}
