// HTTP requests to the server's API.

const MAX_CONCURRENT_REQUESTS = 3;
const MAX_BUSY_RETRIES = 20;
const REQUEST_TIMEOUT_MILLISECONDS = 120_000;
// The last three come from a proxy whose upstream server is down.
const DISCONNECTED_STATUSES = [0, 401, 502, 503, 504];

/** Move the token from the URL fragment to session storage, so that it is not bookmarked or shared. */
function extractToken() {
  const match = /^#token=(.+)/.exec(location.hash);
  if (match) {
    sessionStorage.setItem("token", match[1]);
    history.replaceState(null, "", location.pathname + location.search);
  }
  return Boolean(match);
}
extractToken();
addEventListener("hashchange", () => extractToken() && location.reload());

export class ApiError extends Error {
  /** `status` is the HTTP status, or 0 if there was no response. */
  constructor(status, { code, message, field }) {
    super(message);
    Object.assign(this, { code, field });
    /** No request can succeed until the connection is restored. */
    this.isDisconnected = DISCONNECTED_STATUSES.includes(status);
    /** The same request may succeed later. */
    this.isTransient = this.isDisconnected || status >= 500 || status === 408 || code === "unknown_id";
  }
}

let activeRequestCount = 0;
const waitingRequests = [];

/** Run `send` when a slot is free, or at once if `isUrgent`, so that previews do not delay the user's last choice. */
async function limitConcurrency(isUrgent, send) {
  if (activeRequestCount >= MAX_CONCURRENT_REQUESTS && !isUrgent) await new Promise((resolve) => waitingRequests.push(resolve));
  else activeRequestCount++;
  try {
    return await send();
  } finally {
    if (activeRequestCount > MAX_CONCURRENT_REQUESTS || !waitingRequests.length) activeRequestCount--;
    else waitingRequests.shift()();
  }
}

function createRequestOptions(method, fields, json) {
  const token = sessionStorage.getItem("token");
  const options = { method, headers: token ? { Authorization: `Bearer ${token}` } : {}, keepalive: method === "DELETE" };
  if (json) {
    options.body = JSON.stringify(json);
    options.headers["Content-Type"] = "application/json";
  } else if (fields) {
    options.body = new FormData();
    for (const [name, values] of Object.entries(fields)) {
      for (const value of [values ?? []].flat()) options.body.append(name, value);
    }
  }
  return options;
}

/** Return the response and its whole body, because the connection can also fail while the body is read. */
async function sendRequest(path, options, signal) {
  try {
    const signals = [AbortSignal.timeout(REQUEST_TIMEOUT_MILLISECONDS), signal].filter(Boolean);
    const response = await fetch(`v1/${path}`, { ...options, signal: AbortSignal.any(signals) });
    return [response, await response.blob()];
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, { code: "offline", message: "The server cannot be reached." });
  }
}

const parseJson = async (blob) => JSON.parse(await blob.text());

/** Request `path` under /v1/, with a multipart body from `fields` or a JSON body from `json`. Throws `ApiError`. */
export async function fetchBlob(path, { method = "GET", fields, json, isUrgent = false, signal } = {}) {
  const options = createRequestOptions(method, fields, json);
  for (let retryCount = 0; ; retryCount++) {
    const [response, body] = await limitConcurrency(isUrgent, () => sendRequest(path, options, signal));
    if (response.ok) return body;
    const details = await parseJson(body).catch(() => ({ message: `The server failed with status ${response.status}.` }));
    if (details.code !== "busy" || retryCount === MAX_BUSY_RETRIES) throw new ApiError(response.status, details);
    await new Promise((resolve) => setTimeout(resolve, 1000 * response.headers.get("Retry-After")));
  }
}

export const fetchJson = async (path, options) => parseJson(await fetchBlob(path, options));
