// A cache of values that are loaded asynchronously for the current state.
//
// Each key names everything that its value depends on, so a value for an earlier state can never be shown for a later
// one. A resource lives as long as every render uses it.

import { fetchJson } from "./api.js";
import { scheduleRender } from "./state.js";

const RECONNECT_INTERVAL_MILLISECONDS = 1500;
const resources = new Map();
let reconnectTimer = null;

/**
 * Return the resource {value, error, promise} for `keyParts`, and start `load(signal)` if it is new. It is loading while
 * it has neither a value nor an error. `signal` aborts when the resource is released.
 */
export function useResource(keyParts, load) {
  const key = JSON.stringify(keyParts);
  if (!resources.has(key)) {
    const controller = new AbortController();
    const resource = { controller, promise: load(controller.signal) };
    resource.promise.then((value) => (resource.value = value), (error) => (resource.error = error)).then(scheduleRender);
    resources.set(key, resource);
  }
  return Object.assign(resources.get(key), { isUsed: true });
}

/** Return {blob, url}. The URL is revoked when `signal` aborts. */
export function createImage(blob, signal) {
  signal.throwIfAborted();
  const url = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return { blob, url };
}

/** Return whether loading `resource` failed for a reason that a retry cannot change. */
export const isRejected = (resource) => Boolean(resource.error) && !resource.error.isTransient;

export function releaseResources(shouldRelease) {
  for (const [key, resource] of resources) {
    if (!shouldRelease(resource)) continue;
    resources.delete(key);
    resource.controller.abort();
  }
}

/** Call at the end of each render. */
export function releaseUnusedResources() {
  releaseResources((resource) => !resource.isUsed);
  for (const resource of resources.values()) resource.isUsed = false;
}

export function retryFailedResources() {
  releaseResources((resource) => resource.error?.isTransient);
  scheduleRender();
}

/** Return the error of a resource that could not reach the server, if any. While there is one, poll and then retry. */
export function monitorConnection() {
  const error = [...resources.values()].find((resource) => resource.error?.isDisconnected)?.error;
  if (error) {
    reconnectTimer ??= setTimeout(async () => {
      await fetchJson("info", { isUrgent: true }).then(retryFailedResources, () => {});
      reconnectTimer = null;
      scheduleRender();
    }, RECONNECT_INTERVAL_MILLISECONDS);
  }
  return error;
}
