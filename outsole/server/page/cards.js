// A reference as a card in a grid.

import { inGallery } from "./api.js";
import { el } from "./dom.js";

export const picture = (gallery, reference, version, impression) =>
  el("img", { src: inGallery(gallery, "picture", { reference, version, impression }), alt: "", loading: "lazy" });

/** `reference` has `id` and `metadata`, and may have `rank`, `impression` and `unknown`, as a hit does. */
export function card(gallery, version, reference, attributes, ...lines) {
  const values = Object.entries(reference.metadata).filter(([name, value]) => value || reference.unknown?.includes(name));
  return el(
    "button",
    { class: "card", "data-id": reference.id, ...attributes },
    picture(gallery, reference.id, version, reference.impression),
    el("b", {}, reference.rank ? `${reference.rank}. ` : "", reference.id),
    lines,
    values.slice(0, 5).map(([name, value]) => el("span", {}, el("span", { class: "quiet" }, `${name} `), value || "unknown")),
  );
}
