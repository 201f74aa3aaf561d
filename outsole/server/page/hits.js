// The hits of a search as a grid, with those of one tread together.

import { get, url } from "./api.js";
import { card } from "./cards.js";
import { compare } from "./compare.js";
import { $, el, put, tag, toast } from "./dom.js";
import { OPEN_PRINTS, session } from "./session.js";

const byChance = (hit) => hit.by_chance != null && `by chance ${Number(hit.by_chance.toPrecision(2))}`;

async function attach(print, gallery, reference) {
  if (!confirm(`Add ${print.title} to ${reference}? Everyone's later searches will match it as that sole, so do this only if it is confirmed.`)) return;
  const { added } = await print.attach(gallery, reference);
  toast(added ? `It is now an impression of ${reference}. You can detach it under Galleries.` : `${reference} has it already.`);
}

function compareHits(print, first, changed) {
  const { gallery } = print.result;
  const items = print.result.hits.map((hit) => ({
    load: () => print.comparison(hit.id),
    facts: { ...hit.metadata, "": hit.same_case && "From the same case" },
    attach: session.curator && gallery !== OPEN_PRINTS && (() => attach(print, gallery, hit.id)),
    decision: () => print.decision(hit.id),
    decide(change) {
      print.decide(hit.id, change);
      changed();
    },
  }));
  compare(items, first, ["Keep", "Reject"]);
}

function hitCard(print, hit, changed) {
  const { gallery, version } = print.result;
  const { verdict } = print.decision(hit.id);
  const isSelf = gallery === OPEN_PRINTS && hit.id === `print-${print.saved?.id}`;
  return card(
    gallery,
    version,
    hit,
    { class: `card ${verdict}`, onclick: () => compareHits(print, hit.rank - 1, changed) },
    el("span", {}, `ranking score ${hit.score.toFixed(hit.score < 100 ? 1 : 0)}`),
    el("span", { class: "quiet" }, byChance(hit)),
    hit.impressions > 1 && el("span", { class: "quiet" }, `impression ${hit.impression} of ${hit.impressions}`),
    el(
      "span",
      {},
      [hit.strong && tag("strong", "strong"), hit.mirrored && tag("mirrored", "plain"), isSelf ? tag("this print") : hit.same_case && tag("same case")],
      verdict !== "undecided" && tag(verdict, verdict),
    ),
  );
}

export function showHits(print, changed) {
  const result = print.result;
  if (!result) {
    put($("#verdict"));
    return put($("#hits"), el("p", { class: "empty" }, print.searching ? "Searching…" : "Check the scale, and search."));
  }
  const searched = `Searched ${result.searched} of ${result.references} in ${result.gallery}, version ${result.version}.`;
  put(
    $("#verdict"),
    print.stale && el("p", { class: "lost" }, "The marks have changed since these hits were found. Search again."),
    el("p", {}, el("b", {}, `${searched} Click a candidate to compare it. `), result.verdict.join(" ")),
  );
  // Drawing the cards anew would load their pictures anew.
  const state = JSON.stringify([result.search, result.groups, print.saved?.id, print.details.decisions.map((each) => [each.reference, each.verdict])]);
  if ($("#hits").dataset.state === state && $("#hits .card")) return;
  $("#hits").dataset.state = state;
  const cards = new Map(result.hits.map((hit) => [hit.id, hitCard(print, hit, changed)]));
  const together = (result.groups ?? []).filter((ids) => ids.length > 1);
  const placed = [...cards].map(([id, own]) => {
    const group = together.find((ids) => ids.includes(id));
    if (!group) return own;
    const legend = el("legend", {}, "Likely one tread");
    return id === group[0] && el("fieldset", { class: "tread grid" }, legend, group.map((each) => cards.get(each)));
  });
  put($("#hits"), placed);
}

/** This takes a moment, so the hits are shown first. */
export async function groupHits(result) {
  result.groups = (await get(url(`searches/${result.search}/groups`))).groups;
}
