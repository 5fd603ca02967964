// Keep the state across reloads, for the lifetime of the tab.
//
// Session storage has that lifetime, but holds only about 5 MB. Photos therefore go in IndexedDB, which outlives the
// tab, each encrypted with a key that is kept only in session storage. Dropping the key makes the photo unreadable.

import { applyKeystream, generateKey } from "./cipher.js";

const STATE_KEY = "dressform-state-1";
const STORE_NAME = "photos";
const DAY_MILLISECONDS = 24 * 60 * 60 * 1000;
// No tab knows which records the others still use, so records are deleted by age. Each id starts with its time.
const MAX_RECORD_AGE_MILLISECONDS = 7 * DAY_MILLISECONDS;

const records = new WeakMap(); // Blob -> {id, key, isWritten}
let databasePromise = null;
let savedRecords = [];
let isStateSaved = true;

function openDatabase() {
  return (databasePromise ??= new Promise((resolve, reject) => {
    const request = indexedDB.open("dressform");
    request.onupgradeneeded = () => request.result.createObjectStore(STORE_NAME);
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  }));
}

/** Return the result of `createRequest(store)` when its transaction has committed. */
async function runTransaction(mode, createRequest) {
  const transaction = (await openDatabase()).transaction(STORE_NAME, mode);
  const request = createRequest(transaction.objectStore(STORE_NAME));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

async function writeBlob(blob, record) {
  const bytes = applyKeystream(new Uint8Array(await blob.arrayBuffer()), record.key);
  await runTransaction("readwrite", (store) => store.put(bytes, record.id));
  record.isWritten = true;
}

async function readBlob(record) {
  const bytes = await runTransaction("readonly", (store) => store.get(record.id));
  if (!bytes) return null;
  const blob = new Blob([applyKeystream(bytes, record.key)]);
  // An older record is left out of `records`, so that the next save writes it again and resets its age.
  if (Date.now() - record.id[0] < DAY_MILLISECONDS) records.set(blob, { ...record, isWritten: true });
  return blob;
}

function serializeValue(name, value) {
  if (!(value instanceof Blob)) return value;
  if (!records.has(value)) {
    records.set(value, { id: [Date.now(), Math.random()], key: generateKey(), isWritten: false });
    writeBlob(value, records.get(value)).catch(() => {}); // `hasUnsavedWork` reports a failure
  }
  savedRecords.push(records.get(value));
  return records.get(value);
}

export function saveState({ actionError, ...state }) {
  savedRecords = [];
  try {
    sessionStorage.setItem(STATE_KEY, JSON.stringify(state, serializeValue));
    isStateSaved = true;
  } catch {
    isStateSaved = false;
  }
}

/** Return whether a reload would lose a photo, because it is still being written or the browser's storage is full. */
export const hasUnsavedWork = () => !isStateSaved || savedRecords.some((record) => !record.isWritten);

/** Return the saved state, without any photo that the browser has deleted. */
export async function loadState() {
  const state = JSON.parse(sessionStorage.getItem(STATE_KEY));
  const lostNames = [];

  async function restorePhoto(photo) {
    for (const holder of [photo, photo?.mask].filter((holder) => holder?.file)) {
      holder.file = await readBlob(holder.file).catch(() => null);
      if (!holder.file) {
        lostNames.push(`“${photo.name}”`);
        return null;
      }
    }
    return photo;
  }

  if (state) {
    const photos = await Promise.all([state.person, state.pendingPerson, ...state.garments].map(restorePhoto));
    Object.assign(state, { person: photos[0], pendingPerson: photos[1], garments: photos.slice(2).filter(Boolean) });
    if (lostNames.length) state.actionError = `The browser did not keep ${lostNames.join(", ")}. Choose the photo again.`;
  }
  const expiredIds = IDBKeyRange.upperBound([Date.now() - MAX_RECORD_AGE_MILLISECONDS]);
  runTransaction("readwrite", (store) => store.delete(expiredIds)).catch(() => {});
  return state;
}
