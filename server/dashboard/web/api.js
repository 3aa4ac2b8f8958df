// Calls to the daemon. Paths are relative, so that a proxy may serve it under a prefix.

import { askForToken, storedToken } from "./token.js";

/** @typedef {Record<string, unknown>} Query */
/** @typedef {{query?: Query, body?: object | string, signal?: AbortSignal}} Options */

/** A refusal by the daemon, or with status 0, no answer at all. */
export class Problem extends Error {
  /** @param {number} status @param {Api.Problem | null} body */
  constructor(status, body = null) {
    super(
      body?.detail ?? (status ? `the server answered ${status}` : "the daemon does not answer"),
    );
    this.status = status;
    this.fields = body?.errors ?? [];
  }
}

/** What the token allows. */
export const access = { write: false, tokenRequired: false };

export async function learnAccess() {
  const reply = await get("v1/access");
  access.write = reply.access === "write";
  access.tokenRequired = reply.token_required;
}

/** A tag for paths, which escapes what is put in. @param {TemplateStringsArray} parts @param {string[]} ids */
export const path = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

/** Leaves out what is empty, and joins lists with commas. @param {string} base @param {Query} query */
export function withQuery(base, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${base}?${text}` : base;
}

/** @returns {Record<string, string>} */
function credentials() {
  const token = storedToken();
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** @param {string} method @param {string} url @param {Options} options @returns {Promise<Response>} */
async function send(method, url, options) {
  const { query, body, signal } = options;
  const isText = typeof body === "string";
  const headers = credentials();
  if (body) headers["Content-Type"] = isText ? "text/csv" : "application/json";
  const request = { method, headers, signal, body: isText ? body : JSON.stringify(body) };
  const response = await fetch(withQuery(url, query), request).catch(() => {
    signal?.throwIfAborted();
    throw new Problem(0);
  });
  if (response.ok) return response;
  if (response.status !== 401)
    throw new Problem(response.status, await response.json().catch(() => null));
  await askForToken();
  return send(method, url, options);
}

/** @param {string} method */
function call(method) {
  /** @param {string} url @param {Options} options @returns {Promise<any>} */
  return async (url, options = {}) => {
    const response = await send(method, url, options);
    const reply = response.status === 204 ? null : await response.json();
    options.signal?.throwIfAborted();
    return reply;
  };
}

export const get = call("GET");
export const post = call("POST");
export const remove = call("DELETE");

/** A link can't carry the token, so the file is fetched first. @param {string} url @param {Query} query @param {string} filename */
export async function download(url, query, filename) {
  const response = await send("GET", url, { query });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = filename;
  link.click();
  URL.revokeObjectURL(link.href);
}

/**
 * Posts a file. Unlike fetch, XMLHttpRequest tells how much has been sent.
 * @param {string} url @param {File} file @param {(share: number) => void} onProgress
 * @returns {Promise<any>}
 */
export function upload(url, file, onProgress) {
  const request = new XMLHttpRequest();
  request.open("POST", url);
  request.responseType = "json";
  for (const [name, value] of Object.entries(credentials())) request.setRequestHeader(name, value);
  request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
  request.send(file);
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      if (request.status >= 200 && request.status < 300) resolve(request.response);
      else reject(new Problem(request.status, request.response));
    };
  });
}
