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

export function svg(tag, attributes, ...children) {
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

export const header = (title, note, ...actions) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), note && h("p", note)), actions);

export const empty = (picture, title, note) =>
  h("div.empty", h("span.halo", icon(picture)), h("h2", title), h("p", note));

export const badge = (status) => h(`span.badge.${status}`, t(`status.${status}`));

export function problem(error) {
  const text = t(`error.${error.code}`, {}, error.message);
  const reference = error.status >= 500 && error.requestId;
  return h("p.problem", { role: "alert" }, text, reference && h("small", t("error.id", { id: reference })));
}

export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

/** A value as an approver must see it: characters that hide or reorder text are spelled out. */
export function exact(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return (text ?? "").replace(
    /(?![\n\t])[\p{Cc}\p{Cf}]/gu,
    (hidden) => `\\u{${hidden.codePointAt(0).toString(16)}}`,
  );
}

/** A call's arguments. With `edited`, those that differ show both values. */
export function argumentList(given, edited) {
  const names = Object.keys({ ...given, ...edited });
  const value = (name) =>
    edited && JSON.stringify(given[name]) !== JSON.stringify(edited[name])
      ? [h("del", exact(given[name])), h("ins", exact(edited[name]))]
      : exact(given[name]) || '""';
  if (!names.length) return h("p.quiet", t("call.none"));
  return h(
    "dl.arguments",
    names.map((name) => h("div", h("dt", exact(name)), h("dd", value(name)))),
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

/** Call `work` now, and again after each pause while the tab is in view, until `signal` aborts. */
export async function repeat(seconds, signal, work) {
  for (let first = true; !signal.aborted; first = false) {
    if (first || !document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}
