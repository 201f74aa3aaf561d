// The queue of prints, and the one that is being worked on.

import { offerAdding } from "./adding.js";
import { call, url } from "./api.js";
import { $, busy, el, put, toast } from "./dom.js";
import { edit } from "./editor.js";
import { groupHits, showHits } from "./hits.js";
import { Print } from "./print.js";
import { readQuery, refreshQuery, showQuery } from "./query.js";
import { announce, session } from "./session.js";

const DETAILS = ["case", "exhibit", "examiner", "notes"];
const form = $("#details").elements;
let prints = [];
let current = null;

function status(print) {
  if (print.error) return "cannot be read";
  if (print.saved) return print.unsaved ? "changed, not saved" : `saved as print-${print.saved.id}`;
  return print.result ? "searched, not saved" : "not saved";
}

function entry(print) {
  const state = el("small", { class: print.error ? "lost" : print.unsaved ? "quiet" : "found" }, status(print));
  return el(
    "li",
    { "aria-current": `${print === current}` },
    el("button", { class: "pick", title: print.name, onclick: () => select(print) }, el("span", {}, print.name), state),
    el("button", { "aria-label": `Take ${print.name} off the queue`, onclick: () => remove(print) }, "×"),
  );
}

function render() {
  const ready = Boolean(current?.held);
  put($("#queue"), prints.map(entry));
  [$("#welcome").hidden, $("#work").hidden] = [ready, !ready];
  $("#welcome h2").textContent = current ? (current.error ?? `Reading ${current.name}…`) : "Drop the day's pictures here";
  if (!ready) return;
  $("#search").disabled = Boolean(current.scale?.error);
  $("#report").disabled = $("#csv").disabled = !current.result || current.stale;
  $("#enrol").hidden = !(session.curator && current.file);
  $("#save").classList.toggle("primary", current.unsaved && Boolean(current.result));
  showHits(current, render);
}

async function select(print) {
  current = print;
  if (print && !print.held) {
    print.error = null;
    render();
    await print.load().catch((error) => {
      if (print.saved || !(error.status < 500)) throw error;
      print.error = error.message;
    });
    if (print !== current) return;
  }
  render();
  if (!print?.held) return;
  for (const name of DETAILS) form[name].value = print.details[name];
  showQuery(print.query);
  edit(print, render);
}

function remove(print) {
  if (print.unsaved && !confirm(`${print.name} is not saved. Discard it and your work on it?`)) return;
  const at = prints.indexOf(print);
  prints = prints.filter((other) => other !== print);
  if (print.held) call("DELETE", url(`uploads/${print.held.upload}`));
  return print === current ? select(prints[at] ?? prints.at(-1) ?? null) : render();
}

export function addFiles(files) {
  const added = [...files].map((file) => new Print(file.name, file));
  for (const print of added) print.details.examiner ||= form.examiner.value;
  prints.push(...added);
  return added.length && select(added[0]);
}

async function search(print, query) {
  await print.search(query);
  render();
  groupHits(print.result).then(render);
}

/** Puts a saved print on the queue, and repeats its last search in the version that it saw. */
export async function reopen(saved) {
  const open = prints.find((print) => print.saved?.id === saved.id);
  if (open?.saved.revision === saved.revision) return select(open);
  // Beside a colleague's newer revision, one's own unsaved work stays on the queue.
  const print = Print.of(saved);
  prints = [...prints.filter((other) => other !== open || open.unsaved), print];
  await select(print);
  if (print.query) await search(print, print.query).catch((error) => toast(`Its last search cannot be repeated. ${error.message}`, true));
}

export const showBench = refreshQuery;

$("#files").onchange = ({ target }) => {
  addFiles(target.files);
  target.value = "";
};
$("#details").onsubmit = (event) => event.preventDefault();
$("#details").oninput = ({ target }) => {
  current.details[target.name] = target.value;
  for (const print of target.name === "examiner" ? prints : []) {
    if (!print.held) print.details.examiner = target.value;
  }
  render();
};
$("#query").onsubmit = busy(() => search(current, readQuery()));
$("#report").onclick = busy(() => current.report());
$("#csv").onclick = busy(() => current.csv());
$("#enrol").onclick = () => offerAdding([current.file], current.marks.scale);
$("#save").onclick = busy(async () => {
  const saved = await current.save();
  render();
  await announce(`Saved as print-${saved.id}.`, saved);
  refreshQuery();
});
addEventListener("beforeunload", (event) => {
  if (prints.some((print) => print.unsaved)) event.preventDefault();
});
