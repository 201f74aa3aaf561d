// Calls to the server. A failure throws its message, and main.js shows whatever nobody catches.

import { el } from "./dom.js";

export function url(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `api/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export const inGallery = (gallery, path, parameters) => url(`galleries/${encodeURIComponent(gallery)}/${path}`, parameters);

async function send(method, address, body) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const headers = { "Content-Type": isJson ? "application/json" : "application/octet-stream" };
  const response = await fetch(address, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    throw new Error("The server does not answer. Your work is still on this page: keep it open, and try again.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `The server failed (${response.status}).` }));
  throw Object.assign(new Error(error), { status: response.status });
}

export async function call(method, address, body) {
  const response = await send(method, address, body);
  return response.status === 204 ? null : response.json();
}

export const get = (address) => call("GET", address);

export async function download(name, ...request) {
  const href = URL.createObjectURL(await (await send(...request)).blob());
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
