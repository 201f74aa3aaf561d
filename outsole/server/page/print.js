// One print in the queue: its file, the work on it, and its last search.

import { call, download, inGallery, url } from "./api.js";
import { session, upload } from "./session.js";

export class Print {
  details = { case: "", exhibit: "", examiner: session.user, notes: "", decisions: [] };
  marks = { scale: {}, crop: null, outline: null, paint_out: [] };
  /** Earlier marks, for undoing. */
  history = [];
  query = null;
  result = null;
  searching = false;
  /** What the server says of the upload, of the scale, of the prints in the picture, and of the saved print. */
  held = null;
  scale = null;
  offers = null;
  saved = null;
  /** If it is one of several in a photograph: `{of, number}`. */
  part = null;
  #kept = null;
  #searched = null;

  constructor(name, file = null) {
    Object.assign(this, { name, file });
  }

  static of(saved) {
    const print = Object.assign(new Print(saved.name), saved.work, { saved });
    print.#kept = JSON.stringify(print.#work);
    return print;
  }

  /** One of the prints that the last search found, as a print of its own, with its own decisions. */
  alone(number) {
    const marks = { ...JSON.parse(this.#searched), outline: this.result.prints[number - 1].outline };
    const details = { ...this.details, decisions: [] };
    return Object.assign(new Print(this.name, this.file), { marks, details, held: this.held, part: { of: this, number } });
  }

  get title() {
    return this.part ? `Print ${this.part.number} of ${this.name}` : this.name;
  }

  get #work() {
    return { details: this.details, marks: this.marks, query: this.query };
  }

  get unsaved() {
    return !this.error && this.#kept !== JSON.stringify(this.#work);
  }

  /** Whether the marks have changed since the hits were found. */
  get stale() {
    return this.#searched !== JSON.stringify(this.marks);
  }

  async load() {
    this.held = await (this.file ? upload(this.file) : call("POST", url(`prints/${(this.saved ?? this.part.of.saved).id}/upload`)));
  }

  /** The server forgets uploads and searches when it is short of memory or restarts, so a request may need them anew. */
  async #retrying(request, renew = () => this.load()) {
    try {
      return await request();
    } catch (error) {
      if (error.status !== 404) throw error;
      await renew();
      return request();
    }
  }

  /** Its "scale" or its "outlines", with a choice of scale. */
  find(what, choice) {
    return this.#retrying(() => call("POST", url(`uploads/${this.held.upload}/${what}`), choice));
  }

  async search(query, marks = structuredClone(this.marks)) {
    const asked = { ...query, ...marks, case: this.details.case };
    this.result = await this.#retrying(() => call("POST", url("searches"), { ...asked, upload: this.held.upload }));
    this.query = { ...query, version: this.result.version };
    this.#searched = JSON.stringify(marks);
  }

  #ofSearch(request) {
    const repeat = () => this.search(this.query, JSON.parse(this.#searched));
    return this.#retrying(() => request(`searches/${this.result.search}`), repeat);
  }

  comparison(reference) {
    return this.#ofSearch((path) => call("GET", url(`${path}/comparison`, { reference })));
  }

  /** Adds it to a reference, with the marks that it was searched with. */
  attach(gallery, reference) {
    const asked = { ...JSON.parse(this.#searched), kind: "scene" };
    return this.#retrying(() => call("POST", inGallery(gallery, "impressions", { reference }), { ...asked, upload: this.held.upload }));
  }

  report() {
    const name = [this.details.case, this.details.exhibit].filter(Boolean).join(" ") || this.title;
    return this.#ofSearch((path) => download(`${name} report.html`, "POST", url(`${path}/report`), this.details));
  }

  csv() {
    return this.#ofSearch((path) => download(`${this.title}.csv`, "GET", url(`${path}/csv`)));
  }

  decision(reference, gallery = this.result.gallery) {
    const found = this.details.decisions.find((each) => each.gallery === gallery && each.reference === reference);
    return found ?? { gallery, reference, verdict: "undecided", note: "" };
  }

  decide(reference, change) {
    const old = this.decision(reference);
    const decisions = [...this.details.decisions.filter((each) => each !== old), { ...old, ...change }];
    this.details.decisions = decisions.filter(({ verdict, note }) => verdict !== "undecided" || note);
  }

  async save() {
    const work = structuredClone(this.#work);
    this.saved = await (this.saved
      ? call("PUT", url(`prints/${this.saved.id}`), { ...work, revision: this.saved.revision })
      : this.#retrying(() => call("POST", url("prints"), { ...work, upload: this.held.upload })));
    this.file = null;
    this.#kept = JSON.stringify(work);
    return this.saved;
  }
}
