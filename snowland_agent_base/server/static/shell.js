// What a signed-in person sees: the navigation with its counts, and the section that the address names.

import { pages, session } from "./api.js";
import { approvals } from "./approvals.js";
import { chatPane } from "./chat.js";
import { Chats } from "./chats.js";
import { fill, h, icon, problem } from "./dom.js";
import { effects } from "./effects.js";
import { Feed } from "./feed.js";
import { inbox } from "./inbox.js";
import { notifications } from "./notifications.js";
import { overview } from "./overview.js";
import { panels } from "./panels.js";
import { routines } from "./routines.js";
import { loader, repeat } from "./timing.js";
import { toasts } from "./toasts.js";
import { trace } from "./trace.js";
import { t } from "./words.js";

const MAX_COUNT = 99;

function chat(main, { chats, signal }) {
  const pane = chatPane(chats, { signal, title: t("nav.chat"), trace: (ending) => trace(ending, signal) });
  fill(main, pane.element);
  pane.focus();
  chats.refresh();
  const open = (id) => {
    pane.open(id);
    history.replaceState(null, "", "#/chat"); // The tab remembers which one is open, and for whom.
  };
  return { open };
}

/** `waiting` is the list whose length the navigation shows. */
const SECTIONS = {
  chat: { show: chat },
  approvals: { show: approvals, role: "approver", waiting: ["v1/approvals"] },
  inbox: { show: inbox, role: "staff", waiting: ["v1/inbox", { status: "waiting" }] },
  effects: { show: effects, role: "admin", waiting: ["admin/effects"] },
  notifications: { show: notifications, role: "admin", waiting: ["admin/notifications"] },
  routines: { show: routines, role: "admin" },
  panels: { show: panels },
  overview: { show: overview, role: "admin" },
};

/** The address is #/SECTION or #/SECTION/ID, as in a notification's link. */
function address() {
  const [, name, id] = /^#\/?([^/]*)\/?(.*)/s.exec(location.hash || "#");
  try {
    return { name, id: decodeURIComponent(id) };
  } catch {
    return { name, id };
  }
}

export class Shell {
  #signal;
  #context;
  #names = Object.keys(SECTIONS).filter(
    (name) => !SECTIONS[name].role || session.me.roles.includes(SECTIONS[name].role),
  );
  #counts = {};
  #links = {};
  #drawn = new AbortController();
  #shown = new AbortController();
  #section = null;
  #view = null;
  #main = null;
  #offline = h("p.offline.banner", { role: "status", hidden: true });

  /** All that it starts ends with `signal`. */
  constructor(signal) {
    const feed = new Feed(signal);
    const chats = new Chats(feed, signal);
    const counters = this.#names
      .filter((name) => SECTIONS[name].waiting)
      .map((name) => this.#counter(name, feed, signal));
    this.#signal = signal;
    this.#context = { feed, chats, recount: () => counters.forEach((count) => count()) };
    chats.addEventListener("change", () => this.#setCount("chat", chats.unreadCount), { signal });
    feed.listen(signal, () => (this.#offline.hidden = !feed.isOffline));
    repeat(30, signal, this.#context.recount);
  }

  #counter(name, feed, signal) {
    const [path, query] = SECTIONS[name].waiting;
    const load = async () =>
      this.#setCount(name, (await pages(path, { ...query, limit: MAX_COUNT + 1 })).records.length);
    const count = loader(load, () => {}, signal, 1);
    feed.watch(name, signal, count);
    return count;
  }

  #setCount(name, count) {
    this.#counts[name] = count;
    this.#showCounts();
  }

  #showCounts() {
    if (this.#signal.aborted || !this.#section) return;
    const capped = (count) => (count > MAX_COUNT ? `${MAX_COUNT}+` : count || "");
    for (const [name, link] of Object.entries(this.#links))
      link.lastChild.textContent = capped(this.#counts[name]);
    const total = capped(Object.values(this.#counts).reduce((sum, count) => sum + count, 0));
    document.title = `${total && `(${total}) `}${t(`nav.${this.#section}`)} · Snowland`;
  }

  /** Build it afresh, in the current language. */
  draw(app, brand, account) {
    this.#drawn.abort();
    this.#drawn = new AbortController();
    const link = (name) =>
      h("a", { href: `#/${name}` }, icon(name), h("span", t(`nav.${name}`)), h("span.count"));
    this.#links = Object.fromEntries(this.#names.map((name) => [name, link(name)]));
    this.#main = h("main");
    this.#section = null;
    fill(this.#offline, t("chat.reconnecting"));
    const open = (threadId) => (location.hash = `#/chat/${encodeURIComponent(threadId)}`);
    const notices = toasts(this.#context.chats, AbortSignal.any([this.#signal, this.#drawn.signal]), open);
    const sidebar = h(
      "aside.sidebar",
      brand,
      h("nav", { "aria-label": t("nav") }, Object.values(this.#links)),
      account,
    );
    fill(app, h("div.shell", sidebar, this.#main, this.#offline, notices));
    this.navigate();
  }

  get #home() {
    if (session.me.roles.includes("admin")) return "chat";
    return ["approvals", "inbox", "chat"].find((name) => this.#names.includes(name));
  }

  navigate() {
    const { name, id } = address();
    const section = Object.hasOwn(SECTIONS, name) ? name : this.#home;
    if (section !== this.#section || !id) this.#show(section);
    if (id && section === name) this.#view?.open(id);
  }

  #show(section) {
    this.#shown.abort();
    this.#shown = new AbortController();
    this.#section = section;
    const main = h(`main.${section}`);
    this.#main.replaceWith(main);
    this.#main = main;
    this.#view = null;
    for (const [name, link] of Object.entries(this.#links))
      link.ariaCurrent = name === section ? "page" : null;
    const signal = AbortSignal.any([this.#signal, this.#shown.signal]);
    if (this.#names.includes(section))
      this.#view = SECTIONS[section].show(main, { ...this.#context, signal });
    else fill(main, problem({ code: "forbidden" }));
    if (!main.contains(document.activeElement)) main.querySelector("h1")?.focus();
    this.#showCounts();
  }
}
