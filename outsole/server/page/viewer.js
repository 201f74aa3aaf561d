// Panes that zoom and pan together, each with a centimetre bar.

import { el, svg } from "./dom.js";

export class Viewer {
  /** If set, `{start, move, end}` get each drag of the main button, in the picture's pixels, and it does not pan. A `.grip` has its own. */
  tool = null;
  panes = [];
  #view = { x: 0, y: 0, zoom: 1 };
  #size = [1, 1];
  #ppcm = null;

  constructor(parent, count) {
    for (let n = 0; n < count; n++) {
      const picture = svg("svg", { onwheel: (event) => this.#wheel(event), onpointerdown: (event) => this.#drag(event) });
      const [caption, bar] = [el("span", { class: "caption" }), el("i")];
      const box = el("div", { class: "pane" }, picture, caption, el("span", { class: "cm" }, bar, "1 cm"));
      this.panes.push({ box, picture, caption, bar });
      parent.append(box);
      new ResizeObserver(() => this.#draw()).observe(box);
    }
  }

  /** Screen pixels for each of the picture's. */
  get magnification() {
    const { clientWidth, clientHeight } = this.panes[0].box;
    return 0.96 * this.#view.zoom * Math.min(clientWidth / this.#size[0], clientHeight / this.#size[1]);
  }

  fit(size = this.#size) {
    this.#size = size;
    this.#view = { x: size[0] / 2, y: size[1] / 2, zoom: 1 };
    this.#draw();
  }

  set ppcm(value) {
    this.#ppcm = value;
    this.#draw();
  }

  #draw() {
    const scale = this.magnification;
    if (!scale) return;
    for (const { box, picture, bar } of this.panes) {
      const [width, height] = [box.clientWidth / scale, box.clientHeight / scale];
      picture.setAttribute("viewBox", [this.#view.x - width / 2, this.#view.y - height / 2, width, height].join(" "));
      bar.parentNode.hidden = !this.#ppcm;
      bar.style.width = `${this.#ppcm * scale}px`;
    }
  }

  #point(picture, event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    return [x, y];
  }

  #wheel(event) {
    event.preventDefault();
    const [x, y] = this.#point(event.currentTarget, event);
    const view = this.#view;
    const zoom = Math.min(40, Math.max(0.5, view.zoom * Math.exp(-event.deltaY / (event.deltaMode ? 15 : 500))));
    this.#view = { x: x + ((view.x - x) * view.zoom) / zoom, y: y + ((view.y - y) * view.zoom) / zoom, zoom };
    this.#draw();
  }

  #drag(down) {
    if (down.button === 2) return;
    const picture = down.currentTarget;
    const tool = down.button === 0 && !down.shiftKey && (down.target.closest(".grip")?.tool ?? this.tool);
    const grip = this.#point(picture, down);
    picture.setPointerCapture(down.pointerId);
    if (tool) tool.start(grip);
    picture.onpointermove = (event) => {
      const [x, y] = this.#point(picture, event);
      if (tool) return tool.move?.([x, y]);
      this.#view.x += grip[0] - x;
      this.#view.y += grip[1] - y;
      this.#draw();
    };
    picture.onpointerup = picture.onpointercancel = () => {
      picture.onpointermove = picture.onpointerup = picture.onpointercancel = null;
      if (tool) tool.end?.();
    };
  }
}
