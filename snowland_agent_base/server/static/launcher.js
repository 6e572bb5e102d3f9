// The widget: a button and a chat on a shop's own page. A shadow root keeps each one's styles from the other.

import { call, session } from "./api.js";
import { chatPane } from "./chat.js";
import { Chats } from "./chats.js";
import { announce, announcer, button, fill, h, iconButton, problem } from "./dom.js";
import { Feed } from "./feed.js";
import { Saved } from "./saved.js";
import { toasts } from "./toasts.js";
import { locale, t, useLanguage } from "./words.js";

function stylesheet(name) {
  const link = h("link", { rel: "stylesheet", href: new URL(name, import.meta.url) });
  return { link, loaded: new Promise((onload) => link.addEventListener("load", onload)) };
}

class Widget {
  #signedIn = new AbortController();
  #place = new Saved(sessionStorage, null);
  #chats = null;
  #pane = null;
  #unread = h("span.count");
  #notices = h("div");
  #panel = h("section.panel", { role: "dialog", hidden: true });
  #launcher = iconButton("primary.launcher", t("widget.open"), () => this.#setOpen(true), "chat");

  constructor(script) {
    this.title = script.dataset.title ?? t("widget.title");
    this.#panel.setAttribute("aria-label", this.title);
    this.#launcher.append(this.#unread);
    this.element = h("div.widget", { lang: locale() }, this.#notices, this.#panel, this.#launcher, announcer);
    this.element.addEventListener("keydown", (event) => {
      event.stopPropagation(); // The page's shortcuts cannot see that a field has the focus.
      if (event.key === "Escape" && !event.isComposing) this.#setOpen(false);
    });
    session.token = () => script.dataset.token;
    session.onExpired = () => session.me && this.#refuse({ code: "signed_out" });
    new MutationObserver(() => this.#signIn()).observe(script, { attributeFilter: ["data-token"] });
    // A visitor who never opens the chat costs the service no request and no stream.
    const state = this.#place.get("widget");
    this.#show(state === "open");
    if (state) this.#signIn();
  }

  #show(isOpen) {
    this.#panel.hidden = !isOpen;
    this.#launcher.hidden = isOpen;
  }

  async #setOpen(isOpen) {
    this.#place.set("widget", isOpen ? "open" : "closed");
    this.#show(isOpen);
    if (!isOpen) return this.#launcher.focus();
    if (this.#chats) this.#chats.refresh();
    else await this.#signIn();
    this.#pane?.focus();
  }

  #closeButton() {
    return iconButton("plain", t("widget.close"), () => this.#setOpen(false), "cross");
  }

  #reset(...content) {
    this.#signedIn.abort();
    this.#signedIn = new AbortController();
    session.me = null;
    this.#chats = null;
    this.#pane = null;
    announce("");
    fill(this.#notices);
    fill(this.#unread);
    fill(this.#panel, h("header.bar", h("h1", this.title), this.#closeButton()), h("div.empty", content));
  }

  #refuse(error) {
    const shown = error.status === 401 ? { code: "signed_out" } : error;
    this.#reset(
      problem(shown),
      button("secondary", t("retry"), () => this.#signIn()),
    );
  }

  #forgetOthers(userId) {
    const last = this.#place.get("user");
    if (last && last !== userId) new Saved(sessionStorage, last).clear();
    this.#place.set("user", userId);
  }

  /** The page may renew its token, or change its user, by setting `data-token`. */
  async #signIn() {
    if (!this.#place.get("widget")) return;
    this.#reset(h("p.quiet", t("loading")));
    const { signal } = this.#signedIn;
    try {
      const me = await call("v1/me");
      if (signal.aborted) return;
      session.me = me;
      this.#forgetOthers(me.user_id);
    } catch (error) {
      if (!signal.aborted) this.#refuse(error);
      return;
    }
    const chats = new Chats(new Feed(signal), signal);
    const open = (threadId) => {
      this.#setOpen(true);
      this.#pane.open(threadId);
    };
    chats.addEventListener("change", () => fill(this.#unread, chats.unreadCount || ""), { signal });
    this.#chats = chats;
    this.#pane = chatPane(chats, { signal, title: this.title, extra: this.#closeButton() });
    fill(this.#notices, toasts(chats, signal, open));
    fill(this.#panel, this.#pane.element);
  }
}

export async function mount(script) {
  if (document.readyState === "loading")
    await new Promise((ready) => addEventListener("DOMContentLoaded", ready));
  useLanguage(script.dataset.language || document.documentElement.lang || navigator.language);
  const host = h("snowland-chat");
  host.style.setProperty("all", "initial", "important");
  const root = host.attachShadow({ mode: "open" });
  const sheets = ["base.css", "chat.css", "widget.css"].map(stylesheet);
  root.append(...sheets.map(({ link }) => link));
  document.body.append(host);
  await Promise.all(sheets.map(({ loaded }) => loaded));
  root.append(new Widget(script).element);
}
