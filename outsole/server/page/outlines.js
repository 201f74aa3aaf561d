// The outline of a print: those that were found, and the one that is accepted or drawn.

import { el, svg } from "./dom.js";

const distance = ([x1, y1], [x2, y2]) => Math.hypot(x2 - x1, y2 - y1);
const middle = (corners) => [0, 1].map((axis) => corners.reduce((sum, corner) => sum + corner[axis], 0) / corners.length);
const polygon = (corners, kind) => svg("path", { class: kind, d: `M${corners.join("L")}Z` });

/** Gives an element a tool of its own, if there is one. */
function grip(element, tool) {
  element.classList.toggle("grip", Boolean(tool));
  return Object.assign(element, { tool });
}

export const label = ([x, y], text, { width, height }) =>
  svg("text", { class: "label", x, y, "font-size": Math.max(width, height) / 26 }, text);

/** Where among the corners a new one lengthens the outline least. */
export function placeFor(corners, point) {
  const detours = corners.map((next, at) => distance(corners.at(at - 1), point) + distance(point, next) - distance(corners.at(at - 1), next));
  return detours.indexOf(Math.min(...detours));
}

/** If they are given, `accept(outline)` takes an offer that is clicked, and `dragger(at)` gives a corner its tool. */
export function drawOutlines({ marks: { outline }, offers, held }, accept, dragger) {
  const corner = (point, at) => grip(svg("path", { class: "dot corner", d: `M${point}h0` }), dragger?.(at));
  if (outline) return [polygon(outline, "outline"), outline.map(corner)];
  return offers?.prints.map(({ outline: own }, at) => {
    const shapes = [polygon(own, "offer reach"), polygon(own, "offer"), label(middle(own), `${at + 1}`, held)];
    return grip(svg("g", { class: "offered" }, shapes), accept && { start: () => accept(own) });
  });
}

function state({ marks, offers }) {
  if (marks.outline) return "Only what lies within the outline is searched. Drag its corners.";
  if (marks.crop || marks.paint_out.length) return "Only what you have marked is searched.";
  if (!offers) return "Looking for prints…";
  if (offers.error) return `No prints could be looked for. ${offers.error}`;
  return offers.prints.length ? "Search as it is, or accept an outline to search only that." : "No print was found. Search as it is, or draw an outline.";
}

/** What will be searched, and a button for each offer. */
export function offerOutlines(print, accept) {
  const { marks, offers } = print;
  const button = ({ outline, aspect, confidence }, at) =>
    el(
      "button",
      { "aria-pressed": String(outline.join() === marks.outline?.join()), title: `Confidence ${confidence.toFixed(2)}`, onclick: () => accept(outline) },
      `Accept ${at + 1}: ${aspect}`,
    );
  return [el("span", { class: "quiet" }, state(print)), offers?.prints.map(button), marks.outline && el("button", { onclick: () => accept(null) }, "Clear outline")];
}
