// Browsing a gallery, and one of its references with its impressions and the soles that share its tread.

import { offerAdding } from "./adding.js";
import { call, get, inGallery } from "./api.js";
import { card, picture } from "./cards.js";
import { $, busy, el, facts, put } from "./dom.js";
import { paged } from "./lists.js";
import { OPEN_PRINTS, announce, offerGalleries, session } from "./session.js";

const cards = (gallery, references) =>
  references.map((each) => card(gallery, null, each, { onclick: () => showReference(gallery, each.id) }));

function impressionCards(gallery, { id: reference, version, impressions }) {
  const detach = async ({ source, sha256 }) => {
    if (!confirm(`Detach ${source} from ${reference}? Earlier versions of the gallery keep it.`)) return;
    await call("DELETE", inGallery(gallery, "impressions", { reference, sha256 }));
    await Promise.all([showGalleries(), showReference(gallery, reference)]);
  };
  return impressions.map((own) =>
    el(
      "div",
      { class: "card" },
      picture(gallery, reference, version, own.number),
      el("b", {}, `${own.number}. ${own.kind}`),
      el("span", {}, own.source),
      el("span", { class: "quiet" }, `${own.scale.ppcm.toPrecision(4)} px/cm, ${own.scale.source}`),
      session.curator && impressions.length > 1 && el("button", { onclick: busy(() => detach(own)) }, "Detach"),
    ),
  );
}

async function showReference(gallery, reference) {
  $("#reference-title").textContent = reference;
  $("#reference-picture").removeAttribute("src");
  $("#reference-add").hidden = !session.curator || gallery === OPEN_PRINTS;
  $("#reference-add").onclick = () => offerAdding([], null, { gallery, reference });
  $("#reference-link").onclick = busy(async () => {
    await announce("The open prints have been searched.", await call("POST", inGallery(gallery, "links", { reference })));
  });
  put($("#reference-facts"));
  put($("#impressions"));
  put($("#tread"), "Looking…");
  if (!$("#reference").open) $("#reference").showModal();
  const still = () => $("#reference-title").textContent === reference;
  const own = await get(inGallery(gallery, "reference", { reference }));
  if (!still()) return;
  $("#reference-picture").src = inGallery(gallery, "picture", { reference, version: own.version });
  put($("#reference-facts"), facts(own.metadata));
  put($("#impressions"), impressionCards(gallery, own));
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
addEventListener("added", ({ detail: gallery }) => {
  showGalleries(gallery);
  if ($("#reference").open) showReference(gallery, $("#reference-title").textContent);
});
