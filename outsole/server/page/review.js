// The review list: candidate links between a new print or shoe and an open print.

import { call, get, url } from "./api.js";
import { picture } from "./cards.js";
import { compare } from "./compare.js";
import { $, el, tag, when } from "./dom.js";
import { pagedTable } from "./lists.js";
import { OPEN_PRINTS, refreshSession } from "./session.js";

const STATES = { kept: "confirmed", rejected: "dismissed", undecided: "pending" };

function item(link) {
  let decision = { verdict: Object.keys(STATES).find((verdict) => STATES[verdict] === link.state), note: link.note };
  return {
    load: async () => ({ ...(await get(url(`links/${link.id}/comparison`))), title: `${link.reference} and print-${link.print}` }),
    facts: { Print: `${link.reference}, in ${link.gallery}`, "Its case": link.case, Reference: `print-${link.print}`, "That one's case": link.print_case },
    decision: () => decision,
    async decide(change) {
      const next = { ...decision, ...change };
      await call("PUT", url(`links/${link.id}`), { state: STATES[next.verdict], note: next.note });
      decision = next;
      await Promise.all([refreshSession(), showReview()]);
    },
  };
}

export function showReview() {
  const links = [];
  const row = (link) => [
    [picture(link.gallery, link.reference, link.version), `${link.reference}, in ${link.gallery}`],
    link.case,
    [picture(OPEN_PRINTS, `print-${link.print}`, link.prints_version), `print-${link.print} `, !link.print_open && tag("closed")],
    [`${link.print_case} ${link.print_exhibit} `, link.same_case && tag("same case")],
    `${Number(link.by_chance.toPrecision(2))}`,
    when(link.found),
    [link.reviewer && `${link.reviewer}: `, link.note],
    el("button", { onclick: () => compare(links.map(item), links.indexOf(link), ["Confirm", "Dismiss"]) }, "Compare"),
  ];
  const load = async (page) => {
    const loaded = (await get(url("links", { state: $("#review-state").value, ...page }))).links;
    links.push(...loaded);
    return loaded.map(row);
  };
  const headings = ["New print or shoe", "Its case", "Open print", "Its case", "By chance", "Found", "Note", ""];
  return pagedTable($("#review-list"), headings, load, `No link is ${$("#review-state").value}.`);
}

$("#review-state").onchange = showReview;
