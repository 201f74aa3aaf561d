// Long lists, loaded a page at a time.

import { busy, el, put } from "./dom.js";

const PAGE = 60;

/** Fills `parent` with `frame`, and `body` within it with what `load({limit, offset})` gives. */
export async function paged(parent, frame, body, load, empty) {
  const more = el("button", { class: "more", onclick: busy(next) }, "More");
  const turn = (parent.turn = Symbol());
  async function next() {
    const page = await load({ limit: PAGE, offset: body.children.length });
    body.append(...page);
    more.hidden = page.length < PAGE;
  }
  await next();
  if (parent.turn === turn) put(parent, body.children.length ? [frame, more] : el("p", { class: "empty" }, empty));
}

/** `load` gives rows of cells. */
export function pagedTable(parent, headings, load, empty) {
  const body = el("tbody");
  const table = el("table", {}, el("thead", {}, el("tr", {}, headings.map((heading) => el("th", {}, heading)))), body);
  const rows = async (page) => (await load(page)).map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell))));
  return paged(parent, table, body, rows, empty);
}
