// Start the fitting room: restore the state, render it, and bind the inputs.

import { addGarments, applyAction, removePerson, selectPerson, settlePendingPerson } from "./actions.js";
import { takePhoto } from "./camera.js";
import { $, setText } from "./dom.js";
import { openMaskEditor } from "./mask-editor.js";
import { resolveScene } from "./outfit.js";
import { createFilePhoto, useServerInfo } from "./photos.js";
import { monitorConnection, releaseResources, releaseUnusedResources } from "./resources.js";
import { renderResult } from "./result.js";
import { renderShop } from "./shop.js";
import { scheduleRender, startRendering, state, updateState } from "./state.js";
import { hasUnsavedWork, loadState, saveState } from "./storage.js";
import { renderModels, renderWardrobe } from "./wardrobe.js";

let isPageHidden = false;

function renderPage() {
  if (isPageHidden) return;
  const pendingPersonError = settlePendingPerson();
  const scene = resolveScene();
  renderModels();
  renderWardrobe(scene);
  renderShop(scene);
  renderResult(scene, pendingPersonError);
  releaseUnusedResources();
  const connectionError = monitorConnection();
  setText($("#connection-error"), connectionError && `${connectionError.message} Your work is kept, and will continue when it responds.`);
  saveState(state);
}

// Inputs are handled in order, because reading a file is asynchronous, and none before the state is restored.
let inputQueue = loadState().then(updateState).then(() => startRendering(renderPage));

function enqueueInput(handleInput) {
  inputQueue = inputQueue.then(handleInput).catch(showActionError);
}

function showActionError(error) {
  if (!error.isDisconnected) updateState({ actionError: error.message }).then(() => $("#result-error").scrollIntoView({ block: "nearest" }));
}

function addPersonFile([file]) {
  if (file) enqueueInput(async () => void selectPerson(await createFilePhoto("person", file)));
}

function addGarmentFiles(files) {
  enqueueInput(async () => {
    const results = await Promise.allSettled(files.map((file) => createFilePhoto("garment", file)));
    const photos = results.flatMap(({ value }) => value ?? []);
    if (photos.length) addGarments(photos, true);
    if (photos.length < files.length) throw new Error(results.flatMap(({ reason }) => reason?.message ?? []).join(" "));
  });
}

/** A pasted photo is the person if there is none yet and the server finds one in it. Otherwise it is a garment. */
async function addPastedFile(file) {
  const photo = await createFilePhoto("person", file);
  const isPerson = !state.person && !state.pendingPerson && (await selectPerson(photo).then(() => true, (error) => error.code !== "no_person"));
  await scheduleRender();
  if (!isPerson) addGarments([{ ...photo, kind: "garment" }], true);
}

const buttonHandlers = {
  "choose-person": () => $("#person-file").click(),
  "choose-garments": () => $("#garment-files").click(),
  "edit-mask": () => openMaskEditor(resolveScene().person),
  "take-photo": () => takePhoto().then((file) => addPersonFile([file]), showActionError),
  "remove-person": () => removePerson().then(() => $("#welcome button").focus()),
  "add-demo-garments": () => enqueueInput(async () => addGarments((await useServerInfo().promise).demoGarments, false)),
  "start-demo": () => enqueueInput(async () => {
    const { demoPerson, demoGarments } = await useServerInfo().promise;
    if (!state.garments.length) addGarments(demoGarments, false);
    await applyAction({ pendingPerson: demoPerson });
    $("#garments .select").focus({ preventScroll: true });
  }),
};
for (const [id, handleClick] of Object.entries(buttonHandlers)) $(`#${id}`).onclick = handleClick;

for (const [selector, addFiles] of [["#person-file", addPersonFile], ["#camera-file", addPersonFile], ["#garment-files", addGarmentFiles]]) {
  $(selector).onchange = ({ target }) => {
    addFiles([...target.files]);
    target.value = "";
  };
}

for (const [dropZone, addFiles] of [[$("#result"), addPersonFile], [$("#sidebar"), addGarmentFiles]]) {
  dropZone.ondragover = () => dropZone.classList.add("dropping");
  dropZone.ondragleave = () => dropZone.classList.remove("dropping");
  dropZone.ondrop = (event) => {
    dropZone.classList.remove("dropping");
    addFiles([...event.dataTransfer.files]);
  };
}
// By default, a file that is dropped outside the drop zones replaces the page.
document.ondragover = document.ondrop = (event) => event.preventDefault();

document.onpaste = ({ clipboardData }) => {
  for (const file of clipboardData.files) enqueueInput(() => addPastedFile(file));
};

addEventListener("beforeunload", (event) => hasUnsavedWork() && event.preventDefault());
// Delete the photos from the server on leaving. A page that returns from the back-forward cache prepares them again.
addEventListener("pagehide", () => {
  isPageHidden = true;
  releaseResources(() => true);
});
addEventListener("pageshow", () => {
  isPageHidden = false;
  scheduleRender();
});
