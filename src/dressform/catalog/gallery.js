"use strict";
// Only the current result and its neighbors are in the DOM, so the page's cost does not grow with the job.
const FILMSTRIP_LENGTH = 25;
const MIN_ZOOM = 2.5;
const DECISION_LABELS = { approved: "Approved", rejected: "Rejected", undecided: "Undecided" };

const getElement = (id) => document.getElementById(id);
const { source } = document.body.dataset;
const storage = source === "server" ? new ServerStorage() : new BrowserStorage(source);
let data = { products: [], people: [], results: [], omissions: [] };
let visibleResults = [];
let currentIndex = 0;
let filmstripButtons = new Map();
let operationQueue = Promise.resolve();
let pendingOperationCount = 0;

// Operations run in order, so that a reload or an export sees every decision that was made before it.
function queueOperation(operation) {
  document.body.ariaBusy = String(++pendingOperationCount > 0);
  operationQueue = operationQueue.then(operation).catch(async (error) => {
    showError(error.message);
    await reloadData().catch(() => {});
  }).finally(() => {
    document.body.ariaBusy = String(--pendingOperationCount > 0);
  });
}

function showError(message) {
  getElement("error").textContent = message;
  getElement("error").hidden = !message;
}

async function reloadData(selectedOutput) {
  const previousPeople = JSON.stringify(data.people);
  data = await storage.loadData();
  if (JSON.stringify(data.people) !== previousPeople) {
    getElement("redo-person").replaceChildren(...data.people.map(({ id, name }) => new Option(name, id)));
  }
  getElement("redo-controls").hidden = !data.canRedo;
  getElement("omissions").hidden = data.omissions.length === 0;
  getElement("omissions").firstChild.textContent = `${data.omissions.length} left out`;
  applyFilters(selectedOutput ?? visibleResults[currentIndex]?.output);
}

// The list is not filtered again after each decision, so the reviewer can step back to the result just decided.
function applyFilters(selectedOutput) {
  const decision = getElement("decision-filter").value;
  const query = getElement("search").value.trim().toLowerCase();
  visibleResults = data.results.filter((result) => {
    const { name, sku } = data.products[result.product];
    const text = `${name} ${sku} ${data.people[result.person].name} ${result.output}`.toLowerCase();
    return result.output === selectedOutput || ((!decision || result.decision === decision) && text.includes(query));
  });
  const index = visibleResults.findIndex(({ output }) => output === selectedOutput);
  selectResult(index >= 0 ? index : visibleResults.findIndex((result) => result.decision === "undecided"));
}

function selectResult(index) {
  currentIndex = Math.max(0, Math.min(index, visibleResults.length - 1));
  renderPage();
}

function renderPage() {
  const countResults = (decision) => data.results.filter((result) => result.decision === decision).length;
  const [approvedCount, rejectedCount] = ["approved", "rejected"].map(countResults);
  getElement("count").value = `${approvedCount} of ${data.results.length} approved, ${rejectedCount} rejected`;
  getElement("progress").value = (approvedCount + rejectedCount) / (data.results.length || 1);
  getElement("export").disabled = approvedCount === 0;

  const result = visibleResults[currentIndex];
  getElement("viewer").hidden = !result;
  getElement("empty").hidden = Boolean(result);
  if (!result) return;
  const product = data.products[result.product];
  const person = data.people[result.person];
  const metrics = Object.entries({ confidence: result.confidence, match: result.score })
    .filter(([, value]) => value !== null).map(([name, value]) => `${name} ${value.toFixed(2)}`);
  renderPane("product-pane", product.urls, product.name, product.thumbnailUrl);
  renderPane("person-pane", [person.url], person.name);
  if (renderPane("result-pane", [result.url], [DECISION_LABELS[result.decision], ...metrics].join(" · "))) {
    getElement("redo-person").value = person.id;
    getElement("redo-category").value = result.category ?? "";
    getElement("redo-length").value = result.length ?? "";
  }
  Object.assign(getElement("result-pane").dataset, { decision: result.decision, output: result.output });
  getElement("note").textContent = [result.output, result.note].filter(Boolean).join(" · ");
  getElement("position").value = `${currentIndex + 1} / ${visibleResults.length}`;
  renderFilmstrip();
}

// Returns whether the images changed. Reusing an element would keep the previous image on screen while the next loads.
function renderPane(id, urls, caption, fallbackUrl) {
  const [container, captionElement] = getElement(id).children;
  captionElement.textContent = captionElement.title = caption;
  if (container.dataset.urls === urls.join()) return false;
  container.dataset.urls = urls.join();
  container.replaceChildren(...urls.map((src, index) => {
    const image = Object.assign(new Image(), { src, alt: `The ${id.replace("-pane", "")}'s image` });
    if (fallbackUrl && index === 0) image.addEventListener("error", () => { image.src = fallbackUrl; }, { once: true });
    return image;
  }));
  return true;
}

function renderFilmstrip() {
  const start = Math.max(0, Math.min(currentIndex - (FILMSTRIP_LENGTH >> 1), visibleResults.length - FILMSTRIP_LENGTH));
  filmstripButtons = new Map(visibleResults.slice(start, start + FILMSTRIP_LENGTH).map((result, offset) => {
    const button = filmstripButtons.get(result.url) ?? document.createElement("button");
    if (!button.firstChild) button.append(Object.assign(new Image(), { src: result.url, alt: "", decoding: "async" }));
    button.ariaLabel = `${result.output}: ${result.decision}`;
    button.ariaCurrent = String(start + offset === currentIndex);
    button.dataset.decision = result.decision;
    button.onclick = () => selectResult(start + offset);
    return [result.url, button];
  }));
  const filmstrip = getElement("filmstrip");
  filmstrip.replaceChildren(...filmstripButtons.values());
  filmstrip.scrollLeft = filmstrip.children[currentIndex - start].offsetLeft - filmstrip.clientWidth / 2;
}

function decideResult(decision) {
  const result = visibleResults[currentIndex];
  if (!result) return;
  showError("");
  queueOperation(async () => {
    await storage.saveDecision(result, decision);
    // A reload may have replaced `result` with another object since the key was pressed.
    const savedResult = data.results.find(({ url }) => url === result.url);
    if (savedResult) savedResult.decision = decision;
    renderPage();
  });
  if (decision !== "undecided") selectResult(currentIndex + 1);
}

function redoResult() {
  const request = [visibleResults[currentIndex], ...["person", "category", "length"].map((name) => getElement(`redo-${name}`).value)];
  showError("");
  getElement("redo").disabled = true;
  queueOperation(async () => {
    const output = await storage.redoResult(...request).finally(() => { getElement("redo").disabled = false; });
    await reloadData(output);
  });
}

function toggleZoom() {
  const image = getElement("result-pane").querySelector("img");
  if (!image) return;
  const fullSizeZoom = Math.max(image.naturalWidth / image.clientWidth, image.naturalHeight / image.clientHeight);
  getElement("panes").style.setProperty("--zoom", Math.max(MIN_ZOOM, fullSizeZoom));
  getElement("zoom").ariaPressed = String(getElement("panes").classList.toggle("zoomed"));
}

function moveZoomOrigin({ currentTarget, clientX, clientY }) {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  getElement("panes").style.setProperty("--zoom-origin", `${100 * (clientX - left) / width}% ${100 * (clientY - top) / height}%`);
}

function formatCsvCell(text) {
  const isFormula = /^'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

async function exportApprovals() {
  await reloadData(); // another tab may have withdrawn an approval, or a rerun replaced a result
  const rows = data.results.filter(({ decision }) => decision === "approved").map((result) => {
    const { sku, file } = data.products[result.product];
    return [sku, file, data.people[result.person].name, result.output, result.digest].map(formatCsvCell).join(",");
  });
  if (rows.length === 0) throw new Error("No result is approved any more, so there is nothing to export.");
  const table = ["\ufeffsku,product,person,output,digest", ...rows, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([table], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "approved.csv" }).click();
}

const actions = {
  previous: () => selectResult(currentIndex - 1),
  next: () => selectResult(currentIndex + 1),
  approve: () => decideResult("approved"),
  reject: () => decideResult("rejected"),
  undo: () => decideResult("undecided"),
  zoom: toggleZoom,
  redo: redoResult,
  export: () => queueOperation(exportApprovals),
};
const KEY_ACTIONS = { arrowleft: "previous", arrowright: "next", a: "approve", r: "reject", u: "undo", z: "zoom" };

for (const [id, action] of Object.entries(actions)) getElement(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  const action = KEY_ACTIONS[event.key.toLowerCase()];
  if (event.key === "Enter" && event.target.id === "search") event.target.blur();
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) actions[action](); // a held key must not approve unseen results
});
for (const container of document.querySelectorAll("figure > div")) {
  container.addEventListener("click", toggleZoom);
  container.addEventListener("pointermove", moveZoomOrigin);
}
getElement("search").addEventListener("input", () => applyFilters());
getElement("decision-filter").addEventListener("change", ({ target }) => {
  target.blur();
  applyFilters();
});
getElement("omissions").addEventListener("toggle", ({ target }) => {
  const list = document.createElement("ul");
  for (const textContent of target.open ? data.omissions : []) list.append(Object.assign(document.createElement("li"), { textContent }));
  target.lastChild.replaceWith(list);
});
getElement("storage-note").textContent = storage.description;
// `pageshow` also fires on the first load, and when the Back button restores the page.
for (const type of ["pageshow", "focus"]) window.addEventListener(type, () => queueOperation(() => reloadData()));
