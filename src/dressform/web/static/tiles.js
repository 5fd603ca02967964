// Lists of image tiles.

import { $, setImageUrl, setText } from "./dom.js";

function createTile(key) {
  const tile = $("#tile").content.firstElementChild.cloneNode(true);
  tile.dataset.key = key;
  return tile;
}

/** The menu is hidden while `value` is undefined or null. */
function updateMenu(menu, value, label, onChange) {
  Object.assign(menu, { hidden: value == null, ariaLabel: label, onchange: () => onChange(menu.value) });
  // Assigning the value would reset the highlighted option of an open menu.
  if (value != null && menu.dataset.value !== value) menu.value = menu.dataset.value = value;
}

function updateTile(tile, { name, imageUrl, insetUrl, category, length, note, error, isBusy, isSelected, ...handlers }) {
  tile.ariaBusy = Boolean(isBusy);
  setText($(".name", tile), name);
  setText($(".note", tile), note);
  setText($(".error", tile), error);
  setImageUrl($(".image", tile), imageUrl);
  setImageUrl($(".inset", tile), insetUrl);
  Object.assign($(".select", tile), { title: name, ariaPressed: Boolean(isSelected), onclick: handlers.onSelect });
  Object.assign($(".remove", tile), { hidden: !handlers.onRemove, ariaLabel: `Remove ${name}`, onclick: handlers.onRemove });
  updateMenu($(".category", tile), category, `Type of ${name}`, handlers.onCategory);
  updateMenu($(".length", tile), length ?? (category && ""), `Length of ${name}`, handlers.onLength);
}

/** Show one tile for each of `items`. A tile is reused while its `key` is listed, so it keeps the keyboard focus. */
export function renderTiles(list, items) {
  const unusedTiles = new Map([...list.querySelectorAll("[data-key]")].map((tile) => [tile.dataset.key, tile]));
  for (const item of items) {
    updateTile(unusedTiles.get(item.key) ?? list.insertBefore(createTile(item.key), $(".add-tile", list)), item);
    unusedTiles.delete(item.key);
  }
  for (const tile of unusedTiles.values()) tile.remove();
}
