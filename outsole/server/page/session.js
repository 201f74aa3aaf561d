// Who is signed in, and which galleries there are.

import { call, get, url } from "./api.js";
import { $, toast } from "./dom.js";

export const OPEN_PRINTS = "open-prints";
export const session = { galleries: [] };

export async function refreshSession() {
  Object.assign(session, ...(await Promise.all([get(url("session")), get(url("galleries"))])));
  session.curator = session.role === "curator";
  $("#user").textContent = session.user && `${session.user}, ${session.role}`;
  $("#log-tab").hidden = !(session.user && session.curator);
  $("#pending").textContent = session.pending_links;
  $("#pending").hidden = !session.pending_links;
}

export function offerGalleries(select, chosen = select.value) {
  select.replaceChildren(...session.galleries.map(({ name, references }) => new Option(`${name} (${references})`, name)));
  if (session.galleries.some(({ name }) => name === chosen)) select.value = chosen;
}

export const columnsOf = (name) => session.galleries.find((gallery) => gallery.name === name)?.columns ?? [];

export async function upload(file) {
  if (file.size > session.max_upload_bytes) {
    throw new Error(`${file.name} is larger than this server's limit of ${session.max_upload_bytes / 1e6} MB.`);
  }
  return call("POST", url("uploads", { name: file.name }), file);
}

/** Tells what a search of the open prints has found. */
export async function announce(done, { links, problem }) {
  toast(problem ?? `${done}${links ? ` New candidates for review: ${links}.` : ""}`, Boolean(problem));
  await refreshSession();
}
