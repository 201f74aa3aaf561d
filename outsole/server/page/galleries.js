// Browsing a gallery, and one of its references with the soles that share its tread.

import { call, get, inGallery } from "./api.js";
import { card } from "./cards.js";
import { $, busy, el, facts, put } from "./dom.js";
import { paged } from "./lists.js";
import { announce, offerGalleries, session } from "./session.js";

const cards = (gallery, references) =>
  references.map((each) => card(gallery, null, each, { onclick: () => showReference(gallery, each.id) }));

async function showReference(gallery, reference) {
  $("#reference-title").textContent = reference;
  $("#reference-picture").src = inGallery(gallery, "picture", { reference });
  $("#reference-link").onclick = busy(async () => {
    await announce("The open prints have been searched.", await call("POST", inGallery(gallery, "links", { reference })));
  });
  put($("#reference-facts"));
  put($("#tread"), "Looking…");
  if (!$("#reference").open) $("#reference").showModal();
  const still = () => $("#reference-title").textContent === reference;
  const own = await get(inGallery(gallery, "reference", { reference }));
  const origin = { Shows: own.kind, Scale: `${own.ppcm.toPrecision(4)} px/cm, ${own.scale_source}`, File: own.source };
  if (still()) put($("#reference-facts"), facts(own.metadata), facts(origin));
  const { references } = await get(inGallery(gallery, "tread", { reference }));
  if (still()) put($("#tread"), references.length ? cards(gallery, references) : "None was found.");
}

export function showGalleries(chosen) {
  offerGalleries($("#browse-gallery"), chosen);
  $("#add-open").hidden = !session.curator;
  const [gallery, grid] = [$("#browse-gallery").value, el("div", { class: "grid" })];
  const load = async (page) => {
    if (!gallery) return [];
    const { references, total, version } = await get(inGallery(gallery, "references", { text: $("#browse-text").value, ...page }));
    $("#browse-count").textContent = `${total} found in version ${version}`;
    return cards(gallery, references);
  };
  return paged($("#browse-list"), grid, grid, load, gallery ? "No reference is found." : "There is no gallery yet. Add references to make one.");
}

$("#browse-gallery").onchange = $("#browse-text").oninput = () => showGalleries();
