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
    el("button", { class: "pick", title: print.title, onclick: () => select(print) }, el("span", {}, print.title), state),
    el("button", { "aria-label": `Take ${print.title} off the queue`, onclick: () => remove(print) }, "×"),
  );
}

/** With several prints in the picture, a button for each one's own list. */
function lists(print) {
  const found = print.result?.prints ?? [];
  if (found.length < 2 || print.stale) return null;
  const button = ({ aspect, hits: [first] }, at) =>
    el("button", { onclick: () => openAlone(print, at + 1) }, el("b", {}, `Print ${at + 1}`), ` ${aspect}, first hit ${first.id}`);
  return [el("span", {}, "These hits are for all the prints. Each has its own list:"), found.map(button)];
}

function render() {
  const ready = Boolean(current?.held);
  put($("#queue"), prints.map(entry));
  [$("#welcome").hidden, $("#work").hidden] = [ready, !ready];
  $("#welcome h2").textContent = current ? (current.error ?? `Reading ${current.name}…`) : "Drop the day's pictures here";
  if (!ready) return;
  $("#search").disabled = Boolean(current.scale?.error) && !current.scale.passing;
  $("#report").disabled = $("#csv").disabled = !current.result || current.stale;
  $("#enrol").hidden = !(session.curator && current.file);
  $("#save").classList.toggle("primary", current.unsaved && Boolean(current.result));
  put($("#alone"), lists(current));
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
  if (print.unsaved && !confirm(`${print.title} is not saved. Discard it and your work on it?`)) return;
  const at = prints.indexOf(print);
  prints = prints.filter((other) => other !== print);
  if (print.held && !prints.some(({ held }) => held === print.held)) call("DELETE", url(`uploads/${print.held.upload}`));
  return print === current ? select(prints[at] ?? prints.at(-1) ?? null) : render();
}

export function addFiles(files) {
  const added = [...files].map((file) => new Print(file.name, file));
  for (const print of added) print.details.examiner ||= form.examiner.value;
  prints.push(...added);
  return added.length && select(added[0]);
}

async function search(print, query) {
  print.searching = true;
  render();
  await print.search(query).finally(() => {
    print.searching = false;
    render();
  });
  groupHits(print.result).then(render);
}

/** Puts one print of a photograph on the queue, unless it is there, and repeats the search within its outline. */
async function openAlone(photograph, number) {
  let print = photograph.alone(number);
  const same = prints.find(({ part, marks }) => part?.of === photograph && JSON.stringify(marks) === JSON.stringify(print.marks));
  if (same) print = same;
  else prints.splice(prints.findLastIndex((other) => (other.part?.of ?? other) === photograph) + 1, 0, print);
  const listed = print.result && JSON.stringify(print.query) === JSON.stringify(photograph.query);
  print.query = photograph.query;
  await select(print);
  if (!listed || print.stale) await search(print, print.query);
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
