// Render a shop's products and people, and the best-matching people for the selected product.

import { applyAction, selectPerson, selectProduct } from "./actions.js";
import { fetchBlob, fetchJson } from "./api.js";
import { $, setText } from "./dom.js";
import { formatError } from "./messages.js";
import { getModel } from "./outfit.js";
import { RemotePhoto, createSamplePhoto, fetchTryOn, getPhotoKey, useServerInfo } from "./photos.js";
import { createImage, useResource } from "./resources.js";
import { revealResult } from "./result.js";
import { SHOP_PAGE_SIZE, state } from "./state.js";
import { renderTiles } from "./tiles.js";

const MATCH_COUNT = 5;
const MATCH_PREVIEW_SIDE = 400;

const isCurrentPerson = (photo) => photo.id === (state.pendingPerson ?? state.person)?.id;

/** Each person is deleted from the server after one try-on, so that browsing products does not fill its cache. */
function useMatchPreview(person, garment, model) {
  return useResource(["match", person.id, getPhotoKey(garment.remote.photo), model], async (signal) => {
    const controller = new AbortController();
    try {
      const remotePerson = new RemotePhoto(person, AbortSignal.any([signal, controller.signal]));
      const fields = { model, longest_side: MATCH_PREVIEW_SIDE };
      return createImage(await fetchTryOn(remotePerson, [garment.remote], fields, { signal }), signal);
    } finally {
      controller.abort();
    }
  });
}

function renderMatches({ garments }) {
  const { product } = state, model = getModel();
  const garment = product && garments.find(({ photo }) => photo.id === createSamplePhoto("products", product).id);
  const matches = garment ? product.matches.slice(0, MATCH_COUNT) : [];
  $("#matches").hidden = !matches.length;
  setText($("#matches-title"), garment && `Best models for ${product.name}`);
  renderTiles($("#matches ul"), matches.map((match) => {
    const person = createSamplePhoto("people", match);
    const preview = garment.prepared && model ? useMatchPreview(person, garment.prepared, model) : {};
    return {
      key: `${garment.photo.id} ${person.id}`,
      name: `${match.name} (match ${match.score.toFixed(2)})`,
      imageUrl: preview.value?.url,
      error: formatError(preview.error) && "No preview", // selecting the person shows the reason
      isBusy: !preview.value && !preview.error,
      isSelected: isCurrentPerson(person),
      onSelect: () => selectProduct(product, match),
    };
  }));
}

function listSamples(collection, count) {
  const offsets = Array.from({ length: Math.ceil(count / SHOP_PAGE_SIZE) }, (_, index) => index * SHOP_PAGE_SIZE);
  const paths = offsets.map((offset) => `samples/${collection}?offset=${offset}&limit=${SHOP_PAGE_SIZE}`);
  const pages = paths.map((path) => useResource([path], (signal) => fetchJson(path, { signal })).value);
  // Tiles are only appended, so a page is not listed before the pages that precede it.
  return pages.slice(0, [...pages, undefined].indexOf(undefined)).flat();
}

function renderCollection(collection, isSelected, onSelect) {
  const section = $(`#${collection}`);
  const totalCount = useServerInfo().value?.samples[collection] ?? 0;
  const tileCount = Math.min(state.shopTileCounts[collection], totalCount);
  section.hidden = !totalCount;
  Object.assign($(".link", section), {
    hidden: tileCount === totalCount,
    onclick: () => applyAction({ shopTileCounts: { ...state.shopTileCounts, [collection]: tileCount + SHOP_PAGE_SIZE } }),
  });
  renderTiles($("ul", section), listSamples(collection, tileCount).map((sample) => {
    const photo = createSamplePhoto(collection, sample);
    const path = `samples/${collection}/${sample.index}/thumbnail`;
    const thumbnail = useResource([path], async (signal) => createImage(await fetchBlob(path, { signal }), signal));
    return {
      key: photo.id,
      name: photo.name,
      imageUrl: thumbnail.value?.url,
      error: formatError(thumbnail.error, photo),
      isBusy: !thumbnail.value && !thumbnail.error,
      isSelected: isSelected(photo),
      onSelect() {
        onSelect(photo, sample);
        revealResult();
      },
    };
  }));
}

export function renderShop(scene) {
  renderMatches(scene);
  const isWorn = ({ id }) => scene.outfit.some(({ photo }) => photo.id === id);
  renderCollection("products", isWorn, (_, product) => selectProduct(product, state.person || state.pendingPerson ? null : product.matches[0]));
  renderCollection("people", isCurrentPerson, selectPerson);
}
