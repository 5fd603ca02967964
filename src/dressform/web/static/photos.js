// Photos prepared on the server, and the resources that are derived from them.

import { fetchBlob, fetchJson } from "./api.js";
import { fitToLimits, resizeMask } from "./resize.js";
import { createImage, useResource } from "./resources.js";
import { state } from "./state.js";

const MAX_PREPARE_RETRIES = 3;
const MAX_FILE_BYTES = 500e6;

export const createId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

/** Copy the content, because a File becomes unreadable when it is changed or deleted on disk. */
export async function createFilePhoto(kind, file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`“${file.name}” is over the limit of ${MAX_FILE_BYTES / 1e6} MB.`);
  const content = await file.arrayBuffer().catch(() => {
    throw new Error(`“${file.name}” cannot be read as a file.`);
  });
  return { id: createId(), kind, name: file.name.replace(/(?<=.)\.[^.]+$/, ""), file: new Blob([content]) };
}

export function createSamplePhoto(collection, { index, name }) {
  const kind = collection.endsWith("people") ? "person" : "garment";
  return { id: `${collection}/${index}/${name}`, kind, name, sample: { collection, index } };
}

/** Return a value that changes whenever the prepared form of `photo` would. */
export const getPhotoKey = (photo) => [photo.id, photo.category, photo.length, photo.mask?.id];

/** The server's copy of a photo. It is prepared again if its id expires, and deleted when `signal` aborts. */
export class RemotePhoto {
  #signal;
  #collection;
  #isUrgent;
  #preparation = null;

  constructor(photo, signal, isUrgent = false) {
    this.photo = photo;
    this.#signal = signal;
    this.#collection = photo.kind === "person" ? "people" : "garments";
    this.#isUrgent = isUrgent;
    signal.addEventListener("abort", () => this.#preparation?.then(({ id }) => this.#deleteCopy(id), () => {}));
  }

  /** Return a promise of the server's description of the photo, with its id. */
  prepare() {
    this.#signal.throwIfAborted();
    return (this.#preparation ??= this.#uploadPhoto().catch((error) => {
      this.#preparation = null;
      throw error;
    }));
  }

  /** Make the next `prepare` upload again, unless another request has already replaced the expired `preparation`. */
  invalidate(preparation) {
    if (preparation !== this.#preparation) return;
    this.#preparation = null;
    preparation.then(({ id }) => this.#deleteCopy(id)); // the error does not say which garment of an outfit expired
  }

  /** `name` is "photo", "mask" or "thumbnail". */
  fetchImage(name) {
    const options = { isUrgent: this.#isUrgent, signal: this.#signal };
    return requestWithIds([this], ([id]) => fetchBlob(`${this.#collection}/${id}/${name}`, options));
  }

  async #uploadPhoto() {
    const { kind, file, mask, category, length } = this.photo;
    const original = await (file ? this.#uploadFile() : this.#prepareSample());
    if (!mask && (file || !(category || length))) return original;
    try {
      const changes = mask ? { mask: await resizeMask(mask.file, original), confine: false } : { category, length };
      return { ...original, ...(await this.#postForm(this.#collection, { [`${kind}_id`]: original.id, ...changes })) };
    } finally {
      this.#deleteCopy(original.id);
    }
  }

  async #uploadFile() {
    const { kind, file, category, length } = this.photo;
    const upload = await fitToLimits(file, await fetchJson("info", { isUrgent: true }));
    return { ...(await this.#postForm(this.#collection, { [kind]: upload, category, length })), isShrunk: upload !== file };
  }

  async #prepareSample() {
    // A server that was restarted with other photos has another one at this index.
    const { collection, index } = this.photo.sample;
    const [sample] = await fetchJson(`samples/${collection}?offset=${index}&limit=1`, { isUrgent: true });
    if (sample?.name !== this.photo.name) throw new Error(`The server’s photos have changed. Reload, and choose “${this.photo.name}” again.`);
    return this.#postForm(`samples/${collection}/${index}`);
  }

  /** This is not aborted once sent, because the id in the response is needed to delete the copy. */
  #postForm(path, fields) {
    this.#signal.throwIfAborted();
    return fetchJson(path, { method: "POST", fields, isUrgent: this.#isUrgent });
  }

  #deleteCopy(id) {
    fetchBlob(`${this.#collection}/${id}`, { method: "DELETE", isUrgent: true }).catch(() => {}); // it expires anyway
  }
}

/** Return `request(ids)`. Prepare the photos again if the server has evicted them or was restarted. */
async function requestWithIds(remotePhotos, request) {
  for (let retryCount = 0; ; retryCount++) {
    const preparations = remotePhotos.map((remote) => remote.prepare());
    try {
      return await request((await Promise.all(preparations)).map(({ id }) => id));
    } catch (error) {
      if (error.code !== "unknown_id" || retryCount === MAX_PREPARE_RETRIES) throw error;
      remotePhotos.forEach((remote, index) => error.field === `${remote.photo.kind}_id` && remote.invalidate(preparations[index]));
    }
  }
}

/** `person` and `garments` are `RemotePhoto`s, and `fields` are the other fields of POST /v1/try-on. */
export function fetchTryOn(person, garments, fields, options) {
  return requestWithIds([person, ...garments], ([personId, ...garmentIds]) =>
    fetchBlob("try-on", { method: "POST", fields: { person_id: personId, garment_id: garmentIds, ...fields }, ...options }));
}

/** The value is the server's description of `photo`, with `remote` and `image`: a person's photo, or a thumbnail. */
export function usePhoto(photo) {
  return useResource(["photo", getPhotoKey(photo)], async (signal) => {
    const isPerson = photo.kind === "person";
    const remote = new RemotePhoto(photo, signal, isPerson || state.selection.at(-1)?.id === photo.id);
    const image = createImage(await remote.fetchImage(isPerson ? "photo" : "thumbnail"), signal);
    return { ...(await remote.prepare()), remote, image };
  });
}

/** `person` and `garments` are values of `usePhoto`. The value is an image. */
export function useTryOn(person, garments, fields, isUrgent) {
  const remotePhotos = [person, ...garments].map(({ remote }) => remote);
  return useResource(["try-on", remotePhotos.map(({ photo }) => getPhotoKey(photo)), fields], async (signal) =>
    createImage(await fetchTryOn(remotePhotos[0], remotePhotos.slice(1), fields, { isUrgent, signal }), signal));
}

/** The value is the response of GET /v1/info, with the demo's `demoPerson` and `demoGarments` as photos. */
export function useServerInfo() {
  return useResource(["info"], async (signal) => {
    const listPhotos = async (collection) =>
      (await fetchJson(`samples/${collection}`, { signal })).map((sample) => createSamplePhoto(collection, sample));
    const [info, [demoPerson], demoGarments] = await Promise.all([
      fetchJson("info", { signal }), listPhotos("demo-people"), listPhotos("demo-products"),
    ]);
    return { ...info, demoPerson, demoGarments };
  });
}
