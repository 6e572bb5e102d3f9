// Building the page. A string is only ever a text node, so nothing that is shown can become markup.

import { locale, t } from "./words.js";

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** h("p.note", {id: "x"}, "text", child). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return build(element, children[0]?.constructor === Object ? children.shift() : {}, children);
}

const drawn = new WeakMap();

/**
 * Make a container's children those of `parts`, each `[key, state, draw]`. A child whose state has not changed
 * stays where it is, and with it the focus, the selection, the scroll position and whatever was typed.
 */
export function reconcile(container, parts) {
  const before = drawn.get(container) ?? new Map();
  const now = new Map();
  for (const [key, state, draw] of parts.filter(Boolean)) {
    const version = JSON.stringify(state);
    const old = before.get(key);
    now.set(key, old && old.version === version ? old : { version, element: draw() });
  }
  drawn.set(container, now);
  const wanted = new Set([...now.values()].map(({ element }) => element));
  [...container.children].forEach((child) => wanted.has(child) || child.remove());
  let place = container.firstChild;
  for (const element of wanted) {
    if (element === place) place = place.nextSibling;
    else container.insertBefore(element, place);
  }
}

function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const ICONS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  approvals: "M12 3l7 3v5c0 5-3 8-7 10-4-2-7-5-7-10V6zM9 12l2 2 4-4",
  effects: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M9.6 9.6a2.4 2.4 0 1 1 3.6 2.1c-.8.5-1.2 1-1.2 1.8M12 16.8v.1",
  panels: "M4 5h16v14H4zM4 10h16M10 10v9",
  overview: "M5 20v-7M12 20V5M19 20V10",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2",
  check: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
  back: "M15 5l-7 7 7 7",
  more: "M9 5l7 7-7 7",
  plus: "M12 5v14M5 12h14",
  inbox: "M4 14v-2a8 8 0 0 1 16 0v2M4 14h3v5H4zM17 14h3v5h-3zM19 19c0 2-3 2.5-6 2.5",
  notifications: "M6 17v-6a6 6 0 0 1 12 0v6l1.5 1.5h-15zM10 21h4",
  routines: "M4 11a7 7 0 0 1 7-6h8l-3-3M20 13a7 7 0 0 1-7 6H5l3 3",
  list: "M4 7h16M4 12h16M4 17h10",
  clip: "M19 11l-7.5 7.5a4.2 4.2 0 0 1-6-6L13 5a2.8 2.8 0 0 1 4 4l-7.5 7.5a1.4 1.4 0 0 1-2-2L14 8",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
};

export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );
}

export function button(kind, label, onclick, picture) {
  return h(`button.${kind}`, { type: "button", onclick }, picture && icon(picture), label);
}

export function iconButton(kind, label, onclick, picture) {
  return h(
    `button.round.${kind}`,
    { type: "button", onclick, "aria-label": label, title: label },
    icon(picture),
  );
}

/** A button that is disabled while its `work` runs. An error goes into `alert`. */
export function action(kind, label, alert, work, picture) {
  const element = button(kind, label, run, picture);
  async function run() {
    element.disabled = true;
    fill(alert);
    await work().catch((error) => fill(alert, problem(error)));
    element.disabled = false;
  }
  return element;
}

/** Buttons of which one is pressed, from `{value: label}`. */
export function tabs(labels, onChoice, chosen = Object.keys(labels)[0]) {
  const buttons = Object.entries(labels).map(([value, label]) => {
    const onclick = () => {
      buttons.forEach((each) => each.setAttribute("aria-pressed", each === tab));
      onChoice(value);
    };
    const tab = h("button", { type: "button", "aria-pressed": String(value === chosen), onclick }, label);
    return tab;
  });
  return h("div.tabs", buttons);
}

/** Pairs of a name and a value, side by side. */
export function facts(...pairs) {
  const shown = pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value ?? "–")));
  return h("dl.facts", shown);
}

export const header = (title, note, ...actions) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), note && h("p", note)), actions);

export const empty = (picture, title, note) =>
  h("div.empty", h("span.halo", icon(picture)), h("h2", title), h("p", note));

const TONES = {
  good: ["done", "active"],
  warn: ["pending", "waiting", "unknown", "awaiting_customer", "awaiting_approval", "checking"],
  bad: ["failed", "rejected", "blocked"],
  busy: ["running", "started", "human", "taken", "learning"],
};
const MARKS = { good: "check", warn: "clock", bad: "cross", busy: "clock", calm: "cross" };
const MARKS_BY_STATUS = { unknown: "effects", not_repeated: "check", approved: "check" };

/** Only what has really happened is green. An approval alone is not. */
export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "calm";

export const mark = (status) => icon(MARKS_BY_STATUS[status] ?? MARKS[toneOf(status)]);

export const badge = (status) => h(`span.badge.${toneOf(status)}`, t(`status.${status}`, {}, status));

export const callout = (status, ...text) => h(`div.callout.${toneOf(status)}`, mark(status), h("div", text));

export function problem(error) {
  const text = t(`error.${error.code}`, {}, error.message);
  const reference = error.status >= 500 && error.requestId && t("error.id", { id: error.requestId });
  const cause = error.code === "invalid" && error.message;
  return h("p.problem", { role: "alert" }, text, (cause || reference) && h("small", cause || reference));
}

/** A `report` for a loader. It leaves an unchanged message alone, which a screen reader would read again. */
export const reportIn = (alert) => (error) =>
  reconcile(alert, [error && ["", error.code, () => problem(error)]]);

export const announcer = h("div.unseen", { role: "status" });

export function announce(text) {
  announcer.textContent = text;
}

/** A value as an approver must see it: characters that hide or reorder text are spelled out. */
export function exact(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return (text ?? "").replace(
    /(?![\n\t])[\p{Cc}\p{Cf}]/gu,
    (hidden) => `\\u{${hidden.codePointAt(0).toString(16)}}`,
  );
}

export const number = (value, options) => new Intl.NumberFormat(locale(), options).format(value);

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds >= 1) return t("unit.s", { n: number(seconds, { maximumFractionDigits: 1 }) });
  return t("unit.ms", { n: Math.max(1, Math.round(seconds * 1000)) });
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString(locale(), { dateStyle: today ? undefined : "medium", timeStyle: "short" });
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString(locale()) }, text);
}

export const percent = (share) => (share == null ? "–" : number(share, { style: "percent" }));
