// The fitting room's state. Everything on the page is rendered from it, and from resources derived from it.
//
// A photo is {id, kind, name}, with either `file` (a Blob) or `sample` ({collection, index}). `kind` is "person" or
// "garment". A person may have `mask` ({id, file}), and a garment `category` and `length`.

export const DEFAULT_VIEW = { zoom: 1, center: [0.5, 0.5], isComparing: false, split: 0.5 };
export const SHOP_PAGE_SIZE = 24;

export const state = {
  person: null,
  pendingPerson: null, // replaces `person` when the server has accepted it
  garments: [],
  selection: [], // {id, isAlone} for each garment that the user selected, oldest first; see outfit.js
  model: null, // null for the server's default
  tuck: false,
  closed: false,
  product: null, // the shop's product whose best matches are shown: {index, name, matches}
  shopTileCounts: { products: SHOP_PAGE_SIZE, people: SHOP_PAGE_SIZE },
  view: DEFAULT_VIEW, // see viewer.js
  actionError: null, // why the last action failed
};

let renderPage = null;
let scheduledRender = null;

/** Call `render` now and after every change. */
export function startRendering(render) {
  renderPage = render;
  scheduleRender();
}

/** Return a promise that resolves after the next render. Calls in one task share that render. */
export function scheduleRender() {
  return (scheduledRender ??= Promise.resolve().then(() => {
    scheduledRender = null;
    renderPage?.();
  }));
}

export function updateState(changes) {
  Object.assign(state, changes);
  return scheduleRender();
}
