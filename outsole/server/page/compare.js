// Comparing candidates with a print, one after another: side by side, overlaid or flickering.

import { $, $$, busy, el, facts, press, put, svg } from "./dom.js";
import { Viewer } from "./viewer.js";

const dialog = $("#compare");
const viewer = new Viewer($("#panes"), 2);
const [first, second] = viewer.panes;
/** Turns dark into blue, and white into clear. */
const INK = "0 0 0 0 0  0 0 0 0 0.43  0 0 0 0 1  -1 0 0 1 0";
let [items, at, layers, mode] = [[], 0, null, "side"];

function parts() {
  const mark = ({ x, y, found, appearance }) =>
    found
      ? [svg("circle", { class: "part-found", cx: x, cy: y, r: 2.8 }), appearance ? svg("text", { class: "part-look", x: x + 4, y }, appearance) : null]
      : svg("path", { class: "part-lost", d: `M${x - 2.5} ${y - 2.5}l5 5m0-5l-5 5` });
  return $("#show-parts").checked && layers.parts.map(mark);
}

function draw() {
  press($$("[data-mode]"), "mode", mode);
  second.box.hidden = mode !== "side";
  $("#strength").disabled = mode !== "overlay";
  if (!layers) return viewer.panes.forEach(({ picture }) => put(picture));
  const image = (href, attributes) => svg("image", { href, width: layers.width, height: layers.height, ...attributes });
  const bent = $("#deformed").checked;
  const [reference, fit] = bent ? [layers.deformed, "deformed fit"] : [layers.reference, "rigid"];
  const matrix = svg("feColorMatrix", { values: INK });
  const above = {
    overlay: [
      svg("filter", { id: "ink", "color-interpolation-filters": "sRGB" }, matrix),
      image(reference, { filter: "url(#ink)", opacity: $("#strength").value }),
    ],
    flicker: image(reference, { class: "flicker" }),
  };
  put(first.picture, image(layers.probe), above[mode], parts());
  put(second.picture, image(reference), parts());
  first.caption.textContent = { side: "Print", overlay: `Print, with the reference in blue (${fit})`, flicker: `Print and reference (${fit})` }[mode];
  second.caption.textContent = `Reference (${fit})`;
}

function showDecision() {
  const { verdict, note } = items[at].decision();
  $("#keep").setAttribute("aria-pressed", verdict === "kept");
  $("#reject").setAttribute("aria-pressed", verdict === "rejected");
  $("#decision-note").value = note;
}

async function go(next) {
  if (!items[next]) return;
  [at, layers] = [next, null];
  const item = items[at];
  $("#previous").disabled = at === 0;
  $("#next").disabled = at === items.length - 1;
  $("#compare-title").textContent = "Comparing…";
  $("#attach").hidden = !item.attach;
  put($("#statements"));
  put($("#compare-facts"), facts(item.facts));
  showDecision();
  draw();
  const loaded = (item.layers ??= await item.load());
  if (item !== items[at]) return;
  layers = loaded;
  $("#compare-title").textContent = layers.title;
  put($("#statements"), layers.statements.map((sentence) => el("li", {}, sentence)));
  viewer.fit([layers.width, layers.height]);
  viewer.ppcm = layers.ppcm;
  draw();
}

/** A second time takes it back. Nothing is decided of a candidate that has not been seen. */
async function decide(verdict) {
  if (!layers) return;
  const item = items[at];
  await item.decide({ verdict: item.decision().verdict === verdict ? "undecided" : verdict, note: $("#decision-note").value });
  showDecision();
}

function setMode(name) {
  mode = name;
  draw();
}

$("#previous").onclick = () => go(at - 1);
$("#next").onclick = () => go(at + 1);
$("#keep").onclick = () => decide("kept");
$("#reject").onclick = () => decide("rejected");
$("#decision-note").onchange = ({ target }) => items[at].decide({ note: target.value });
$("#attach").onclick = busy(() => layers && items[at].attach());
$("#compare-close").onclick = () => dialog.close();
for (const button of $$("[data-mode]")) button.onclick = () => setMode(button.dataset.mode);
for (const input of $$("#show-parts, #deformed, #strength")) input.oninput = draw;

const KEYS = {
  arrowleft: "#previous", arrowright: "#next", k: "#keep", r: "#reject", p: "#show-parts", d: "#deformed",
  1: "[data-mode=side]", 2: "[data-mode=overlay]", 3: "[data-mode=flicker]",
};
addEventListener("keydown", (event) => {
  const control = KEYS[event.key?.toLowerCase()];
  if (!dialog.open || !control || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("textarea, [type=range]")) return;
  event.preventDefault();
  $(control).click();
});

/** Each item has `load()`, `facts`, `decision()` and `decide(change)`, and perhaps `attach()`. `labels` names the two decisions. */
export function compare(list, start, labels) {
  items = list;
  [$("#keep span").textContent, $("#reject span").textContent] = labels;
  $("#deformed").checked = false;
  dialog.showModal();
  return go(start);
}
