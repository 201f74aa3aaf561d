// Building elements. Text only ever goes in as text.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return put(element, children);
}

/** Replaces an element's children. Lists are flattened, and false and null are left out. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const facts = (values) =>
  Object.entries(values).filter(([, value]) => value).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);

/** Marks the one button among `buttons` whose data attribute `name` has this value. */
export function press(buttons, name, value) {
  for (const button of buttons) button.setAttribute("aria-pressed", button.dataset[name] === value);
}

export function toast(text, isError = false) {
  const box = $("#toasts");
  const message = el("p", { class: isError && "error", onclick: () => message.remove() }, text);
  box.append(message);
  box.hidePopover(); // Shown anew, it lies above any dialog.
  box.showPopover();
  setTimeout(() => message.remove(), isError ? 20000 : 6000);
}

/** A handler that disables its button until `action` is done. */
export const busy = (action) => async (event) => {
  event.preventDefault();
  const button = event.submitter ?? event.currentTarget;
  if (button.ariaBusy === "true") return;
  button.ariaBusy = "true";
  try {
    await action(event);
  } finally {
    button.ariaBusy = "false";
  }
};
