// Render the result panel: the try-on, its messages, and the buttons that act on it.

import { $, createElement, runWithStatus, setImageBlob, setImageUrl, setText } from "./dom.js";
import { formatError, formatNotes, quoteName } from "./messages.js";
import { fetchTryOn, useServerInfo } from "./photos.js";
import { state } from "./state.js";
import { renderViewer } from "./viewer.js";

const MAX_NAME_LENGTH = 50;

/** In the one-column layout the panel is above the tiles, and may have scrolled out of view. */
export function revealResult() {
  if (state.person || state.pendingPerson) $("#result").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

/** Name every choice that the image depends on, so that different results get different names. */
function formatFilename({ outfit, tryOn: { fields } }) {
  const shortenName = ({ name }) => (name.length > MAX_NAME_LENGTH ? `${name.slice(0, 30)}…${name.slice(-19)}` : name);
  const parts = [
    outfit.map(({ photo }) => shortenName(photo)).join("+"),
    `on-${shortenName(state.person)}`,
    fields.model !== useServerInfo().value.models[0] && fields.model,
    fields.tuck && "tucked",
    fields.closed && "closed",
  ];
  return `${parts.filter(Boolean).join("-")}.jpg`;
}

function downloadResult(scene) {
  // The download gets its own URL, because the displayed one is revoked as soon as the outfit changes.
  const href = URL.createObjectURL(scene.tryOn.value.blob);
  createElement("a", { href, download: formatFilename(scene) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function openStages({ person, outfit, tryOn }) {
  const dialog = $("#stages"), controller = new AbortController();
  dialog.onclose = () => controller.abort();
  setImageBlob($("img", dialog), null);
  dialog.showModal();
  runWithStatus(dialog, async () => {
    const garments = outfit.map(({ prepared }) => prepared.remote);
    const options = { isUrgent: true, signal: controller.signal };
    setImageBlob($("img", dialog), await fetchTryOn(person.remote, garments, { ...tryOn.fields, stages: true }, options));
  });
}

function formatSkippedGarment({ photo, error }) {
  const reason = formatError(error, photo);
  return reason.startsWith(quoteName(photo)) ? reason : `${quoteName(photo)} cannot be worn. ${reason}`;
}

function listErrors({ personError, outfit, skipped, tryOn }, pendingPersonError) {
  return [
    state.actionError,
    formatError(useServerInfo().error),
    formatError(pendingPersonError, state.pendingPerson),
    formatError(personError, state.person),
    ...skipped.map(formatSkippedGarment),
    ...outfit.map(({ photo, error }) => formatError(error, photo)),
    formatError(tryOn?.error, outfit.at(-1)?.photo),
  ].filter(Boolean);
}

export function renderResult(scene, pendingPersonError) {
  const { person, personError, outfit, tryOn } = scene;
  const hasFailed = Boolean(personError || tryOn?.error || outfit.some(({ error }) => error));
  const isLoading = Boolean(state.person) && !hasFailed && (!person || (outfit.length > 0 && !tryOn?.value));
  const image = tryOn?.value ?? tryOn?.preview;
  // While the next try-on of the same photo loads, the previous one stays on screen, dimmed.
  const shouldKeepImage = isLoading && !image && person && $("#before").src === person.image.url;
  if (!shouldKeepImage) {
    setImageUrl($("#after"), (image ?? person?.image)?.url);
    $("#after").alt = image ? `Wearing ${outfit.map(({ photo }) => photo.name).join(" + ")}` : person ? "Your photo" : "";
  }
  setImageUrl($("#before"), person?.image.url);

  $("#result").ariaBusy = isLoading || Boolean(state.pendingPerson && !pendingPersonError);
  $("#welcome").hidden = Boolean(state.person);
  $("#stage").hidden = $("#tools").hidden = !state.person;
  setText($("#result-error"), listErrors(scene, pendingPersonError).join("\n"));
  setText($("#result-note"), person && formatNotes(person));
  const isFinal = Boolean(tryOn?.value) && !state.pendingPerson;
  Object.assign($("#download"), { disabled: !isFinal, onclick: () => downloadResult(scene) });
  Object.assign($("#show-stages"), { disabled: !isFinal, onclick: () => openStages(scene) });
  $("#edit-mask").disabled = !person || Boolean(state.pendingPerson);
  renderViewer(person, outfit.length > 0 && !hasFailed);
}
