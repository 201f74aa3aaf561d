// The saved prints, and the log.

import { call, get, url } from "./api.js";
import { reopen } from "./bench.js";
import { $, busy, el, when } from "./dom.js";
import { pagedTable } from "./lists.js";
import { announce, session } from "./session.js";

function row(saved) {
  const { details } = saved.work;
  const open = async () => {
    const newest = await get(url(`prints/${saved.id}`));
    $("[data-view=bench]").click();
    await reopen(newest);
  };
  const toggle = async () => {
    const changed = await call("PUT", url(`prints/${saved.id}/state`), { open: !saved.open });
    await announce(`print-${saved.id} is ${changed.open ? "open" : "closed"}.`, changed);
    await showSaved();
  };
  const kept = details.decisions.filter(({ verdict }) => verdict === "kept").map(({ reference }) => reference);
  const actions = [
    el("button", { onclick: busy(open) }, "Work on it"),
    el("a", { class: "button", href: url(`prints/${saved.id}/original`), download: "" }, "Original"),
    session.curator && el("button", { onclick: busy(toggle) }, saved.open ? "Close" : "Reopen"),
  ];
  const state = saved.open ? "open" : "closed";
  return [`print-${saved.id}`, details.case, details.exhibit, details.examiner, saved.name, when(saved.saved), kept.join(", "), state, actions];
}

export function showSaved() {
  const load = async (page) => (await get(url("prints", { text: $("#saved-text").value, ...page }))).prints.map(row);
  const headings = ["Print", "Case", "Exhibit", "Examiner", "File", "Saved", "Kept", "State", ""];
  return pagedTable($("#saved-list"), headings, load, "No saved print is found.");
}

export function showLog() {
  const cells = ({ time, user, action, detail }) => [when(time), user, action, JSON.stringify(detail)];
  const load = async (page) => (await get(url("log", page))).log.map(cells);
  return pagedTable($("#log-list"), ["Time", "User", "Action", "Detail"], load, "The log is empty.");
}

$("#saved-text").oninput = showSaved;
