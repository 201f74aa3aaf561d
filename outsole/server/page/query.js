// The form that says what to search: the gallery, the options and the filters.

import { get, inGallery } from "./api.js";
import { $, $$, el, put } from "./dom.js";
import { columnsOf, offerGalleries } from "./session.js";

const form = $("#query").elements;
const SWITCHES = ["upright", "exhaustive", "whole"];
let where = {};

function filter(column) {
  const select = el("select", { "aria-label": `Filter by ${column}` }, new Option(`${column}…`, ""));
  select.onchange = () => {
    where = { ...where, [column]: [...new Set([...(where[column] ?? []), select.value])] };
    showFilters();
  };
  get(inGallery(form.gallery.value, "values", { column })).then(({ values }) => {
    const sorted = values.slice(0, 2000).sort(([a], [b]) => a.localeCompare(b, undefined, { numeric: true }));
    select.append(...sorted.map(([value, count]) => new Option(`${value} (${count})`, value)));
  });
  return select;
}

function chip(column, value) {
  const onclick = () => {
    const rest = Object.entries(where).map(([name, values]) => [name, values.filter((own) => name !== column || own !== value)]);
    where = Object.fromEntries(rest.filter(([, values]) => values.length));
    showFilters();
  };
  return el("button", { class: "primary", title: "Drop this filter", onclick }, `${column}: ${value} ×`);
}

function showFilters() {
  const columns = columnsOf(form.gallery.value);
  const chips = Object.entries(where).map(([column, values]) => values.map((value) => chip(column, value)));
  put($("#filters"), columns.length > 0 && el("span", { title: "A blank never rules a reference out." }, "Only"), columns.map(filter), chips);
}

form.gallery.onchange = () => {
  where = {};
  showFilters();
};

/** With null, for a print that has not been searched: the gallery stays, but no filter or option is carried over. */
export function showQuery(query) {
  offerGalleries(form.gallery, query?.gallery);
  if (query && !$$("#query [name=top] option").some(({ value }) => value === `${query.top}`)) form.top.add(new Option(query.top));
  form.top.value = query?.top ?? form.top.value;
  for (const name of SWITCHES) form[name].checked = query?.[name];
  where = query?.where ?? {};
  showFilters();
}

export function readQuery() {
  if (!form.gallery.value) throw new Error("There is no gallery to search yet. Add references under Galleries.");
  const switches = Object.fromEntries(SWITCHES.map((name) => [name, form[name].checked]));
  return { gallery: form.gallery.value, top: Number(form.top.value), ...switches, where };
}

export const refreshQuery = () => showQuery(form.gallery.value ? readQuery() : null);
