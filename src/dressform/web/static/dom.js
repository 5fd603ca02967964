// DOM helpers.

export const $ = (selector, root = document) => root.querySelector(selector);

export const createElement = (tagName, properties) => Object.assign(document.createElement(tagName), properties);

export const encodeCanvas = (canvas, type, quality) => new Promise((resolve) => canvas.toBlob(resolve, type, quality));

/** Rewriting the same text would make a screen reader announce a live region again. */
export function setText(element, text) {
  if (element.textContent !== (text ?? "")) element.textContent = text;
}

export function setImageUrl(image, url) {
  if (!url) image.removeAttribute("src");
  else if (image.src !== url) image.src = url;
}

/** Show `blob`, or nothing, in an image that owns its object URL. */
export function setImageBlob(image, blob) {
  URL.revokeObjectURL(image.src);
  setImageUrl(image, blob && URL.createObjectURL(blob));
}

/** Mark `container` busy while `task` runs. If it throws, show the message in the container's `.error` element. */
export async function runWithStatus(container, task) {
  setText($(".error", container), "");
  container.ariaBusy = true;
  try {
    await task();
  } catch (error) {
    if (error.name !== "AbortError") setText($(".error", container), error.message);
  } finally {
    container.ariaBusy = false;
  }
}
