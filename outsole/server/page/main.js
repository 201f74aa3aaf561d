// Switching views, dropping files, and showing failures.

import { offerAdding } from "./adding.js";
import { addFiles, showBench } from "./bench.js";
import { $, $$, press, toast } from "./dom.js";
import { showGalleries } from "./galleries.js";
import { showLog, showSaved } from "./records.js";
import { showReview } from "./review.js";
import { refreshSession, session } from "./session.js";

const VIEWS = { bench: showBench, saved: showSaved, review: showReview, galleries: showGalleries, log: showLog };

async function show(name) {
  press($$("[data-view]"), "view", name);
  for (const view of $$(".view")) view.hidden = view.id !== name;
  await refreshSession();
  await VIEWS[name]();
}

for (const button of $$("[data-view]")) button.onclick = () => show(button.dataset.view);
addEventListener("unhandledrejection", ({ reason }) => toast(reason.message, true));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  const files = event.dataTransfer.files;
  if (!files.length) return;
  event.preventDefault();
  if (!$("#galleries").hidden && session.curator) return offerAdding(files);
  show("bench");
  addFiles(files);
});
show("bench");
