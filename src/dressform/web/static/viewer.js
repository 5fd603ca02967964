// Zoom, pan, and the before-and-after slider.
//
// In `state.view`, `zoom` is relative to the size that fits the stage, `center` is the point of the photo at the center
// of the viewport, as fractions of the photo, and `split` is the slider's position, as a fraction of the viewport.

import { $ } from "./dom.js";
import { scheduleRender, state, updateState } from "./state.js";

const ZOOM_STEP = 1.5;
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const stage = $("#stage"), viewport = $("#viewport"), divider = $("#divider");
const pointers = new Map(); // pointer id -> last client position
let layout = null; // of the last render

const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);
const updateView = (changes) => updateState({ view: { ...state.view, ...changes } });

/** Return the sizes in CSS pixels, and the zoom and center limited to what keeps the viewport filled. */
function computeLayout(person, view) {
  const photoSize = [person.width, person.height], stageSize = [stage.clientWidth, stage.clientHeight];
  const fitScale = Math.min(stageSize[0] / photoSize[0], stageSize[1] / photoSize[1]);
  const maxZoom = Math.max(4, 2 / fitScale);
  const zoom = clampValue(view.zoom, 1, maxZoom);
  const imageSize = photoSize.map((side) => side * fitScale * zoom);
  const viewportSize = imageSize.map((side, axis) => Math.min(side, stageSize[axis]));
  const center = view.center.map((value, axis) => {
    const margin = viewportSize[axis] / imageSize[axis] / 2;
    return clampValue(value, margin, 1 - margin);
  });
  return { person, zoom, maxZoom, center, imageSize, viewportSize };
}

/** Multiply the zoom by `factor`, and move the point of the photo at the client position `from` to `to`. */
function transformView(factor, from, to = from) {
  const { person, zoom, center, imageSize } = computeLayout(layout.person, state.view);
  const next = computeLayout(person, { zoom: zoom * factor, center });
  const { x, y, width, height } = stage.getBoundingClientRect();
  const origin = [x + width / 2, y + height / 2];
  const nextCenter = center.map((value, axis) =>
    value + (from[axis] - origin[axis]) / imageSize[axis] - (to[axis] - origin[axis]) / next.imageSize[axis]);
  updateView({ zoom: next.zoom, center: nextCenter });
}

/** The buttons zoom towards the chest, where a print is, until the user pans. */
function stepZoom(factor) {
  updateView({ zoom: layout.zoom * factor, center: layout.zoom === 1 ? layout.person.chest : state.view.center });
}

function measurePointers() {
  const [first, second = first] = pointers.values();
  const midpoint = first.map((value, axis) => (value + second[axis]) / 2);
  return { midpoint, distance: Math.hypot(first[0] - second[0], first[1] - second[1]) || 1 };
}

viewport.onpointerdown = (event) => {
  viewport.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.clientX, event.clientY]);
};
viewport.onpointermove = (event) => {
  if (!pointers.has(event.pointerId) || !layout) return;
  const before = measurePointers();
  pointers.set(event.pointerId, [event.clientX, event.clientY]);
  const after = measurePointers();
  transformView(after.distance / before.distance, before.midpoint, after.midpoint);
};
viewport.onpointerup = viewport.onpointercancel = (event) => pointers.delete(event.pointerId);
viewport.ondblclick = ({ clientX, clientY }) => transformView(layout.zoom > 1 ? 0 : ZOOM_STEP ** 2, [clientX, clientY]);
// Browsers report a pinch on a trackpad as a wheel event with Ctrl.
viewport.addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  transformView(Math.exp(-clampValue(event.deltaY, -30, 30) / 100), [event.clientX, event.clientY]);
}, { passive: false });
viewport.onkeydown = (event) => {
  const direction = ARROW_DIRECTIONS[event.key];
  if (!direction) return;
  event.preventDefault();
  transformView(1, direction.map((value) => 40 * value), [0, 0]);
};

const setSplit = (split) => updateView({ split: clampValue(split, 0, 1) });
divider.ondblclick = (event) => event.stopPropagation();
divider.onpointerdown = (event) => {
  event.stopPropagation();
  divider.setPointerCapture(event.pointerId);
};
divider.onpointermove = (event) => {
  const { x, width } = viewport.getBoundingClientRect();
  if (divider.hasPointerCapture(event.pointerId)) setSplit((event.clientX - x) / width);
};
divider.onkeydown = (event) => {
  const change = { ArrowLeft: -0.05, ArrowDown: -0.05, ArrowRight: 0.05, ArrowUp: 0.05, Home: -1, End: 1 }[event.key];
  if (!change) return;
  event.preventDefault();
  event.stopPropagation();
  setSplit(state.view.split + change);
};

$("#compare").onclick = () => updateView({ isComparing: !state.view.isComparing }).then(() => divider.focus({ preventScroll: true }));
$("#zoom-in").onclick = () => layout && stepZoom(ZOOM_STEP);
$("#zoom-out").onclick = () => layout && stepZoom(1 / ZOOM_STEP);
new ResizeObserver(scheduleRender).observe(stage);

/** `person` is the value of `usePhoto`, if loaded. `canCompare` is whether the viewport shows a try-on. */
export function renderViewer(person, canCompare) {
  layout = person && stage.clientHeight ? computeLayout(person, state.view) : null;
  const isComparing = canCompare && state.view.isComparing;
  Object.assign($("#compare"), { disabled: !canCompare, ariaPressed: isComparing });
  $("#before-layer").hidden = divider.hidden = !isComparing;
  viewport.hidden = $("#zoom").hidden = !layout;
  if (!layout) return;

  const { zoom, maxZoom, center, imageSize, viewportSize } = layout;
  // Unlike `disabled`, this keeps the keyboard focus on the button.
  $("#zoom-in").ariaDisabled = zoom === maxZoom;
  $("#zoom-out").ariaDisabled = zoom === 1;
  viewport.classList.toggle("zoomed", zoom > 1);
  viewport.tabIndex = zoom > 1 ? 0 : -1;
  divider.ariaValueNow = Math.round(100 * state.view.split);
  viewport.style.setProperty("--split", `${100 * state.view.split}%`);
  ["x", "y"].forEach((name, axis) => {
    viewport.style.setProperty(`--viewport-${name}`, `${viewportSize[axis]}px`);
    viewport.style.setProperty(`--image-${name}`, `${imageSize[axis]}px`);
    viewport.style.setProperty(`--offset-${name}`, `${viewportSize[axis] / 2 - center[axis] * imageSize[axis]}px`);
  });
}
