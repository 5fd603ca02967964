// The changes that the user can make to the state.

import { formatError } from "./messages.js";
import { resolveScene } from "./outfit.js";
import { createSamplePhoto, usePhoto } from "./photos.js";
import { isRejected, retryFailedResources } from "./resources.js";
import { DEFAULT_VIEW, state, updateState } from "./state.js";

/** Every action clears the previous action's error, and retries the requests that may succeed now. */
export function applyAction(changes) {
  retryFailedResources();
  return updateState({ actionError: null, ...changes });
}

/** Return a promise that rejects if the server rejects `photo`. The current person stays in that case. */
export function selectPerson(photo) {
  applyAction({ pendingPerson: photo });
  return usePhoto(photo).promise;
}

export const removePerson = () => applyAction({ person: null, pendingPerson: null, view: DEFAULT_VIEW });

/** Accept or reject the pending person if the server has answered. Return the resource's transient error, if any. */
export function settlePendingPerson() {
  const photo = state.pendingPerson;
  const resource = photo ? usePhoto(photo) : {};
  if (resource.value) updateState({ person: photo, pendingPerson: null, view: photo.id === state.person?.id ? state.view : DEFAULT_VIEW });
  else if (isRejected(resource)) updateState({ pendingPerson: null, actionError: formatError(resource.error, photo) });
  else return resource.error;
}

/** Return the selection without the garment `id`, and without those that were displaced or cannot be worn. */
function getSelectionWithout(id) {
  return resolveScene().outfit
    .filter(({ photo }) => photo.id !== id)
    .map(({ photo, isAlone }) => ({ id: photo.id, isAlone }));
}

function appendGarments(photos) {
  return [...state.garments, ...photos.filter(({ id }) => !state.garments.some((other) => other.id === id))];
}

/** Add the new ones of `photos` to the wardrobe. Select the first if `shouldSelect`, or if nothing is selected. */
export function addGarments(photos, shouldSelect) {
  const { id } = photos[0];
  const selection = shouldSelect || !resolveScene().outfit.length ? [...getSelectionWithout(id), { id }] : state.selection;
  return applyAction({ garments: appendGarments(photos), selection });
}

export function toggleGarment(id) {
  const isWorn = resolveScene().outfit.some(({ photo, error }) => photo.id === id && !error);
  return applyAction({ selection: [...getSelectionWithout(id), ...(isWorn ? [] : [{ id }])] });
}

/** `changes` has `category` or `length`. */
export function updateGarment(id, changes) {
  const garments = state.garments.map((photo) => (photo.id === id ? { ...photo, ...changes } : photo));
  return applyAction({ garments, selection: [...getSelectionWithout(id), { id }] });
}

export function removeGarment(id) {
  return applyAction({ garments: state.garments.filter((photo) => photo.id !== id), selection: getSelectionWithout(id) });
}

/** Wear only `product`, an entry of GET /v1/samples/products, on the person `match` if one is given. */
export function selectProduct(product, match) {
  const photo = createSamplePhoto("products", product);
  return applyAction({
    product,
    garments: appendGarments([photo]),
    selection: [...getSelectionWithout(photo.id), { id: photo.id, isAlone: true }],
    pendingPerson: match ? createSamplePhoto("people", match) : state.pendingPerson,
  });
}
