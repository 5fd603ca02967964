// Derive the outfit and its try-on from the state.

import { usePhoto, useServerInfo, useTryOn } from "./photos.js";
import { isRejected } from "./resources.js";
import { state } from "./state.js";

const PREVIEW_SIDE = 1280;

/** Return the name of the selected model, or undefined until the server has listed its models. */
export function getModel() {
  const models = useServerInfo().value?.models;
  return models?.includes(state.model) ? state.model : models?.[0];
}

/**
 * Return {photo, prepared, preview, error, isRejected, isWearable} for a garment of the wardrobe.
 * Each garment is tried on in advance, so that selecting it shows a result at once.
 */
function resolveGarment(photo, person, model) {
  const upload = usePhoto(photo);
  const isUrgent = state.selection.at(-1)?.id === photo.id;
  const preview = person && model && upload.value && useTryOn(person, [upload.value], { model, longest_side: PREVIEW_SIDE }, isUrgent);
  const lastStep = preview || upload;
  return {
    photo,
    prepared: upload.value,
    preview: preview?.value,
    error: lastStep.error,
    isRejected: isRejected(lastStep),
    isWearable: Boolean(person ? preview?.value : upload.value),
  };
}

function hasConflict(first, second) {
  const categories = [first.prepared.category, second.prepared.category];
  return categories[0] === categories[1] || (categories.includes("dress") && !categories.includes("outerwear"));
}

/** Apply `entries` in order. A garment displaces others only once it is known to be wearable. */
function applySelection(entries) {
  let outfit = [];
  for (const entry of entries) {
    const isDisplaced = (other) => entry.isAlone || (other.isWearable && hasConflict(entry, other));
    outfit = [...outfit.filter((other) => !(entry.isWearable && isDisplaced(other))), entry];
  }
  return outfit;
}

const hasCategory = (outfit, category) => outfit.some(({ prepared }) => prepared?.category === category);

/** Return which of the options `tuck` and `closed` apply to `outfit`. */
export const getAvailableOptions = (outfit) => ({ tuck: hasCategory(outfit, "bottom"), closed: hasCategory(outfit, "outerwear") });

/** Return the resource of the full-size try-on, with its `fields`, and a `preview` to show while it loads. */
function resolveTryOn(person, outfit, model) {
  const available = getAvailableOptions(outfit);
  const fields = { model, tuck: state.tuck && available.tuck, closed: state.closed && available.closed };
  const preview = outfit.length === 1 && !fields.tuck && !fields.closed ? outfit[0].preview : null;
  if (preview && Math.max(person.width, person.height) <= PREVIEW_SIDE) return { value: preview, fields };
  return { ...useTryOn(person, outfit.map(({ prepared }) => prepared), fields, true), fields, preview };
}

/**
 * Return what the page shows for the current state:
 * - `person`, `personError`: the value of `usePhoto` for the person, or its error;
 * - `garments`: the wardrobe;
 * - `outfit`: the selected garments that are worn or still loading;
 * - `skipped`: the selected garments that cannot be worn, each with its `error`;
 * - `tryOn`: the result of `resolveTryOn`, once there is a person and the whole outfit is wearable.
 */
export function resolveScene() {
  const { value: person, error: personError } = state.person ? usePhoto(state.person) : {};
  const model = getModel();
  const garments = state.garments.map((photo) => resolveGarment(photo, person, model));
  const selected = state.selection.flatMap(({ id, isAlone }) =>
    garments.filter(({ photo }) => photo.id === id).map((garment) => ({ ...garment, isAlone })));
  const skipped = selected.filter((garment) => garment.isRejected);
  let entries = selected.filter((garment) => !garment.isRejected);
  while (true) {
    const outfit = applySelection(entries);
    const isReady = person && outfit.length > 0 && outfit.every((garment) => garment.isWearable);
    const tryOn = isReady ? resolveTryOn(person, outfit, model) : null;
    if (!tryOn || !isRejected(tryOn) || outfit.length === 1) return { person, personError, garments, outfit, skipped, tryOn };
    // The garments are wearable one by one, but not together. Skip the one that was selected last.
    skipped.push({ ...outfit.at(-1), error: tryOn.error });
    entries = entries.filter((entry) => entry !== outfit.at(-1));
  }
}
