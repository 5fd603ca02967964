// Render the wardrobe, the outfit's options and the choice of model.

import { applyAction, removeGarment, toggleGarment, updateGarment } from "./actions.js";
import { $, createElement } from "./dom.js";
import { formatError, formatNotes } from "./messages.js";
import { getAvailableOptions, getModel } from "./outfit.js";
import { useServerInfo } from "./photos.js";
import { revealResult } from "./result.js";
import { state } from "./state.js";
import { renderTiles } from "./tiles.js";

const MODEL_LABELS = { default: "Dressform", "cp-vton": "CP-VTON", "multi-warp": "Multi-warp", custom: "Yours" };

export function renderWardrobe({ garments, outfit }) {
  renderTiles($("#garments"), garments.map(({ photo, prepared, preview, error, isWearable }) => ({
    key: photo.id,
    name: photo.name,
    imageUrl: (preview ?? prepared?.image)?.url,
    insetUrl: preview && prepared.image.url,
    category: photo.category ?? prepared?.category,
    length: photo.length,
    note: prepared && formatNotes(prepared),
    error: formatError(error, photo),
    isBusy: !isWearable && !error,
    isSelected: outfit.some((garment) => garment.photo === photo),
    onSelect: () => toggleGarment(photo.id).then(revealResult),
    onCategory: (category) => updateGarment(photo.id, { category }),
    onLength: (length) => updateGarment(photo.id, { length: length || undefined }),
    onRemove: () => removeGarment(photo.id).then(() => $(".add-tile button").focus()),
  })));
  for (const [name, isAvailable] of Object.entries(getAvailableOptions(outfit))) {
    const checkbox = $(`#options [name=${name}]`);
    Object.assign(checkbox, { checked: state[name], onchange: () => applyAction({ [name]: checkbox.checked }) });
    checkbox.parentElement.hidden = !isAvailable;
  }
}

export function renderModels() {
  for (const model of useServerInfo().value?.models ?? []) {
    let radio = $(`#models [value="${model}"]`);
    if (!radio) {
      radio = createElement("input", { type: "radio", name: "model", value: model, onchange: () => applyAction({ model }) });
      $("#models").appendChild(createElement("label")).append(radio, MODEL_LABELS[model] ?? model);
    }
    radio.checked = model === getModel();
  }
}
