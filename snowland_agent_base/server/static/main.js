// The shell: signing in, the navigation, and the language.

import { call, session } from "./api.js";
import { approvals } from "./approvals.js";
import { chat } from "./chat.js";
import { Conversation } from "./conversation.js";
import { button, fill, h, icon, problem, repeat } from "./dom.js";
import { effects } from "./effects.js";
import { overview } from "./overview.js";
import { panels } from "./panels.js";
import { locale, switchLanguage, t } from "./words.js";

const VIEWS = {
  chat: { show: chat },
  approvals: { show: approvals, role: "approver", waiting: "v1/approvals" },
  effects: { show: effects, role: "admin", waiting: "admin/effects" },
  panels: { show: panels },
  overview: { show: overview, role: "admin" },
};
const app = document.getElementById("app");
let me = null;
let conversation = null;
let shown = new AbortController();

const logo = () => h("img.logo", { src: "icon.svg", alt: "" });

function languageButton() {
  const toggle = button("plain.language", t("language.other"), () => {
    switchLanguage();
    render();
    app.querySelector(".language").focus();
  });
  toggle.lang = locale() === "en" ? "zh-CN" : "en";
  return toggle;
}

function signInPage(error) {
  const token = h("input", {
    id: "token",
    type: "password",
    autocomplete: "off",
    required: true,
    pattern: "[ -~]+",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    session.token = token.value.trim();
    signIn();
  };
  const form = h(
    "form.card",
    { onsubmit },
    logo(),
    h("h1", t("signin.title")),
    h("p.quiet", t("signin.note")),
    h("label", { for: "token" }, t("signin.token")),
    token,
    error && problem(error),
    h("button.primary", t("signin.submit")),
  );
  fill(app, h("main.signin", form, languageButton()));
  token.focus();
}

function link(name, current, counters) {
  const count = h("span.count", { hidden: true });
  const show = (waiting) => Object.assign(count, { textContent: waiting, hidden: !waiting });
  counters[name] = show;
  const { waiting } = VIEWS[name];
  if (waiting && name !== current) {
    repeat(3, shown.signal, () =>
      call(waiting).then(
        (list) => show(list.length),
        () => {},
      ),
    );
  }
  return h(
    "a",
    { href: `#${name}`, "aria-current": name === current && "page" },
    icon(name),
    h("span", t(`nav.${name}`)),
    count,
  );
}

function render(error) {
  shown.abort();
  shown = new AbortController();
  document.documentElement.lang = locale();
  if (!me) return signInPage(error);
  const allowed = Object.keys(VIEWS).filter(
    (name) => !VIEWS[name].role || me.roles.includes(VIEWS[name].role),
  );
  const home = me.roles.includes("approver") && !me.roles.includes("admin") ? "approvals" : "chat";
  const current = allowed.find((name) => location.hash === `#${name}`) ?? home;
  const counters = {};
  const links = allowed.map((name) => link(name, current, counters));
  const main = h(`main.${current}`);
  const sidebar = h(
    "aside.sidebar",
    h("div.brand", logo(), h("div", h("strong", "Snowland"), h("span", me.agent ?? t("console")))),
    h("nav", { "aria-label": t("nav") }, links),
    h(
      "div.account",
      h("div.who", h("span.avatar", { "aria-hidden": "true" }, [...me.user_id][0]), h("span", me.user_id)),
      languageButton(),
      session.token && button("plain", t("signout"), signOut),
    ),
  );
  document.title = `${t(`nav.${current}`)} · Snowland`;
  fill(app, h("div.shell", sidebar, main));
  VIEWS[current].show(main, { conversation, signal: shown.signal, count: counters[current] });
}

function forget() {
  conversation?.close();
  me = conversation = null;
}

function signOut() {
  forget();
  session.token = null;
  render();
}

async function signIn() {
  forget();
  try {
    me = await call("v1/me");
    conversation = new Conversation(me.user_id);
    render();
  } catch (error) {
    render(session.token || error.status !== 401 ? error : null);
  }
}

/** A link may carry a token in its fragment, which no server sees. It leaves the address bar at once. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    session.token = token;
    history.replaceState(null, "", location.pathname);
  }
  return token;
}

session.onExpired = () => me && signOut();
addEventListener("hashchange", () => {
  if (takeToken()) return signIn();
  render();
  app.querySelector("h1")?.focus();
});
takeToken();
signIn();
