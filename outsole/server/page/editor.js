// Marking a print: its scale, its outline, its crop, and what to paint out.

import { url } from "./api.js";
import { $, $$, press, put, svg } from "./dom.js";
import { drawOutlines, label, offerOutlines, placeFor } from "./outlines.js";
import { Viewer } from "./viewer.js";

const HINTS = {
  move: "Drag to move, and turn the wheel to zoom. With any tool, Shift and a drag also moves.",
  ruler: "Click two marks on the ruler, far apart.",
  corner: "Click two marks on one arm of the L, then two on the other.",
  outline: "Click around the print. Each click adds a corner, and any corner can be dragged.",
  crop: "Drag a box around the print. A click clears it.",
  paint: "Paint over rulers, labels and other prints.",
};
const NO_SCALE = "Please give the scale: click two marks with the Ruler, or choose another way.";
const viewer = new Viewer($("#canvas"), 1);
const [picture, drawing] = [svg("image", { preserveAspectRatio: "none" }), svg("g")];
put(viewer.panes[0].picture, picture, drawing);

let print = null;
let tool = "move";
let clicks = [];
let onChange = () => {};
const tenths = (numbers) => numbers.map((number) => Math.round(number * 10) / 10);
const pairs = (numbers) => numbers.flatMap((x, at) => (at % 2 ? [] : [[x, numbers[at + 1]]]));

function scalePoints() {
  const { ruler, points } = print.marks.scale;
  return ruler ? pairs(ruler.slice(0, 4)) : (points ?? []).map((point) => point.slice(0, 2));
}

function draw() {
  const { crop, paint_out: strokes } = print.marks;
  const box = crop && `M${crop[0]} ${crop[1]}H${crop[2]}V${crop[3]}H${crop[0]}Z`;
  const read = !clicks.length && print.scale?.ends;
  const points = clicks.length ? clicks : read ? pairs(read) : scalePoints();
  const stroke = ([width, ...path]) => svg("path", { class: "stroke", "stroke-width": width, d: `M${path}h0` });
  put(
    drawing,
    svg("g", { opacity: 0.6 }, strokes.map(stroke)),
    box && svg("path", { class: "shade", d: `M0 0H${print.held.width}V${print.held.height}H0Z${box}` }),
    box && svg("path", { class: "guide", d: box }),
    points.map((point, at) => at % 2 === 1 && svg("path", { class: "guide", d: `M${points[at - 1]}L${point}` })),
    points.map((point) => svg("path", { class: "dot", d: `M${point}h0` })),
    read && label([(read[0] + read[2]) / 2, (read[1] + read[3]) / 2], `${print.scale.length_cm} cm`, print.held),
    drawOutlines(print, tool === "move" ? accept : null, ["move", "outline"].includes(tool) ? dragger : null),
  );
  put($("#offers"), offerOutlines(print, accept));
  $("#undo").disabled = !print.history.length;
}

function showScale() {
  const { ruler, points, dpi, ppcm, any_scale: any } = print.marks.scale;
  $("#scale-kind").value = ruler || points ? "clicked" : dpi ? "dpi" : ppcm ? "ppcm" : any ? "any_scale" : "";
  $("#scale-value").value = dpi ?? ppcm ?? "";
  $("#scale-value").hidden = !(dpi || ppcm);
  if (ruler) $("#ruler-cm").value = ruler[4];
  points?.forEach((point, at) => ($$(".arm")[at].value = point[at < 2 ? 2 : 3]));
  const scale = print.scale;
  const known = scale?.source && `${scale.ppcm ? `${scale.ppcm.toPrecision(4)} px/cm, ` : ""}${scale.source}`;
  $("#scale-state").textContent = known ?? scale?.error ?? "Looking for the scale…";
  $("#scale-state").className = scale?.error ? "lost" : "quiet";
  viewer.ppcm = scale?.ppcm;
}

/** The server's reason for reading no scale, without its advice for the command line. */
function askForScale({ message }) {
  const reason = message.match(/right sole\. (.*) Give its scale/s)?.[1] ?? message;
  return { error: `${NO_SCALE} ${reason.replace("--scale-point", "L-scale")}`, asks: true };
}

/** Finds the scale, and then the prints. An answer counts only while that choice of scale stands. */
async function survey() {
  const [own, choice] = [print, print.marks.scale];
  const given = Object.values(choice).some(Boolean);
  const learn = (found) => {
    if (own.marks.scale !== choice) return;
    Object.assign(own, found);
    if (own !== print) return;
    if (found.scale?.asks) choose("ruler");
    if ("scale" in found) showScale();
    draw();
    onChange();
  };
  const failed = (error) => ({ error: error.message, passing: error.status !== 400 && error.status !== 422 });
  learn({ scale: null, offers: null });
  learn({ scale: await own.find("scale", choice).catch((error) => (given || error.status !== 400 ? failed(error) : askForScale(error))) });
  if (own.marks.scale === choice) learn({ offers: await own.find("outlines", choice).catch((error) => ({ ...failed(error), prints: [] })) });
}

function setMarks(marks) {
  const rescaled = marks.scale !== print.marks.scale;
  print.marks = marks;
  draw();
  if (rescaled) survey();
  onChange();
}

function change(marks) {
  print.history.push(print.marks);
  setMarks({ ...print.marks, ...marks });
}

function accept(outline) {
  change({ outline });
  if (outline) choose("move");
}

const dragger = (at) => ({
  start: () => change({}),
  move: (point) => setMarks({ ...print.marks, outline: print.marks.outline.with(at, tenths(point)) }),
});

/** From two or four points, and the centimetres in the boxes. */
function measure(points) {
  const cm = $$(".arm").map((input) => input.valueAsNumber || 0);
  const placed = () => points.map((point, at) => (at < 2 ? [...point, cm[at], 0] : [...point, 0, cm[at]]));
  change({ scale: points.length === 2 ? { ruler: [...points.flat(), $("#ruler-cm").valueAsNumber || 0] } : { points: placed() } });
}

const clicker = (count, done = measure) => ({
  start(point) {
    clicks.push(tenths(point));
    if (clicks.length === count) done(clicks.splice(0));
    draw();
  },
});

const TOOLS = {
  ruler: clicker(2),
  corner: clicker(4),
  outline: {
    start(point) {
      const { outline } = print.marks;
      if (outline) change({ outline: outline.toSpliced(placeFor(outline, point), 0, tenths(point)) });
      else clicker(3, (corners) => change({ outline: corners })).start(point);
    },
  },
  crop: {
    start: (point) => change({ crop: [...point, ...point].map(Math.round) }),
    move: (point) => setMarks({ ...print.marks, crop: [...print.marks.crop.slice(0, 2), ...point.map(Math.round)] }),
    end() {
      const [x1, y1, x2, y2] = print.marks.crop;
      const shortest = Math.min(Math.abs(x2 - x1), Math.abs(y2 - y1)) * viewer.magnification;
      if (shortest < 8) setMarks({ ...print.marks, crop: null });
    },
  },
  paint: {
    start(point) {
      const width = Math.max(1, $("#brush").valueAsNumber / viewer.magnification);
      change({ paint_out: [...print.marks.paint_out, [width, ...point].map(Math.round)] });
    },
    move([x, y]) {
      const stroke = print.marks.paint_out.at(-1);
      // Few points keep the report's command short.
      if (Math.hypot(x - stroke.at(-2), y - stroke.at(-1)) < stroke[0] / 2) return;
      setMarks({ ...print.marks, paint_out: print.marks.paint_out.with(-1, [...stroke, Math.round(x), Math.round(y)]) });
    },
  },
};

function choose(name) {
  [tool, clicks] = [name, []];
  viewer.tool = TOOLS[tool];
  viewer.panes[0].box.classList.toggle("marking", tool !== "move");
  press($$("[data-tool]"), "tool", tool);
  $("#hint").textContent = HINTS[tool];
  for (const option of $$("[data-for]")) option.hidden = option.dataset.for !== tool;
  draw();
}

function undo() {
  if (print?.history.length) setMarks(print.history.pop());
}

for (const button of $$("[data-tool]")) button.onclick = () => choose(button.dataset.tool);
$("#undo").onclick = undo;
$("#fit").onclick = () => viewer.fit();
$("#ruler-cm").onchange = () => print.marks.scale.ruler && measure(scalePoints());
for (const input of $$(".arm")) input.onchange = () => print.marks.scale.points && measure(scalePoints());
$("#scale-value").onchange = ({ target }) => change({ scale: { [$("#scale-kind").value]: target.valueAsNumber || null } });
$("#scale-kind").onchange = ({ target: { value } }) => {
  if (value !== "dpi" && value !== "ppcm") return change({ scale: value ? { [value]: true } : {} });
  Object.assign($("#scale-value"), { hidden: false, value: "" }).focus();
};
addEventListener("keydown", (event) => {
  const marking = $("#editor").checkVisibility() && !$("dialog[open]") && !event.target.matches("input, textarea");
  if (marking && event.key === "z" && (event.ctrlKey || event.metaKey)) undo();
});

/** Shows a print. `changed` is called whenever its marks or its scale change. */
export function edit(next, changed) {
  [print, onChange] = [next, changed];
  const { upload, width, height } = print.held;
  const href = url(`uploads/${upload}/preview`);
  for (const [name, value] of Object.entries({ href, width, height })) picture.setAttribute(name, value);
  picture.onerror = () => {
    picture.onerror = null;
    next.load().then(() => next === print && picture.setAttribute("href", url(`uploads/${next.held.upload}/preview`)));
  };
  viewer.fit([width, height]);
  choose("move");
  if (print.scale && !print.scale.passing) showScale();
  else survey();
}
