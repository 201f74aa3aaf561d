// Adding references to a gallery, or impressions to a reference. The event `added` then names the gallery.

import { call, inGallery, url } from "./api.js";
import { $, $$, busy, el, put } from "./dom.js";
import { OPEN_PRINTS, columnsOf, refreshSession, session, upload } from "./session.js";

const form = $("#add-form").elements;
const USUAL_COLUMNS = ["brand", "model", "size", "case"];
/** The scale that was set on the one picture that is offered, if any. */
let marked = null;
/** The gallery and reference that the pictures go to, if they make no references of their own. */
let target = null;

function showUnit() {
  const needed = !["", "marked"].includes(form.unit.value);
  Object.assign(form.value, { hidden: !needed, required: needed });
}

/** A scale that was set on one picture says nothing of the next. */
function setMarked(scale) {
  marked = scale;
  $("#as-marked").hidden = !scale;
  if (scale || form.unit.value === "marked") form.unit.value = scale ? "marked" : "";
  showUnit();
}

function offerColumns() {
  const own = columnsOf(form.gallery.value);
  const columns = [...own, ...USUAL_COLUMNS.filter((usual) => !own.some((column) => column.toLowerCase() === usual))];
  put($("#add-facts"), columns.map((column) => el("label", {}, column, el("input", { "data-column": column }))));
}

async function add(file, gallery, { metadata, ...settings }) {
  const held = await upload(file);
  try {
    if (target) {
      const { added, scale } = await call("POST", inGallery(gallery, "impressions", { reference: target.reference }), { upload: held.upload, ...settings });
      return `${file.name}: ${added ? `added at ${scale}` : "the reference has it already"}.`;
    }
    const added = await call("POST", inGallery(gallery, "references"), { upload: held.upload, metadata, ...settings });
    const links = added.links ? ` Candidates for review among the open prints: ${added.links}.` : "";
    return `${added.id}: added at ${added.scale}.${links} ${added.problem ?? ""}`;
  } finally {
    call("DELETE", url(`uploads/${held.upload}`));
  }
}

export function offerAdding(files, scale = null, to = null) {
  target = to;
  $("#add-title").textContent = to ? `Add impressions to ${to.reference}` : "Add references";
  $("#add-gallery").hidden = $("#add-facts").hidden = Boolean(to);
  $("#add-scene").hidden = !to;
  if (!to && form.kind.value === "scene") form.kind.value = "impression";
  const names = session.galleries.map(({ name }) => name).filter((name) => name !== OPEN_PRINTS);
  put($("#gallery-names"), names.map((name) => new Option(name)));
  form.gallery.value = to?.gallery ?? names.find((name) => name === $("#browse-gallery").value) ?? names[0] ?? "references";
  const chosen = new DataTransfer();
  for (const file of files) chosen.items.add(file);
  form.files.files = chosen.files;
  setMarked(scale);
  offerColumns();
  put($("#add-outcomes"));
  $("#add").showModal();
}

$("#add-open").onclick = () => offerAdding([]);
$("#add-close").onclick = () => $("#add").close();
form.gallery.onchange = offerColumns;
form.unit.onchange = showUnit;
form.files.onchange = () => setMarked(null);
$("#add-form").onsubmit = busy(async () => {
  const gallery = form.gallery.value.trim();
  const metadata = Object.fromEntries($$("[data-column]").map((input) => [input.dataset.column, input.value]));
  const scale = { "": {}, marked }[form.unit.value] ?? { [form.unit.value]: form.value.valueAsNumber };
  put($("#add-outcomes"));
  for (const file of [...form.files.files]) {
    const line = el("li", {}, `${file.name}…`);
    $("#add-outcomes").prepend(line);
    line.textContent = await add(file, gallery, { scale, kind: form.kind.value, metadata }).catch((error) => {
      line.className = "lost";
      return error.message;
    });
  }
  form.files.value = "";
  await refreshSession();
  dispatchEvent(new CustomEvent("added", { detail: gallery }));
});
