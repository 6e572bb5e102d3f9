// The console's page: signing in and out, and the language.

import { call, session } from "./api.js";
import { announce, announcer, button, fill, h, problem } from "./dom.js";
import { Saved } from "./saved.js";
import { Shell } from "./shell.js";
import { CONSOLE_WORDS } from "./words-console.js";
import { addWords, locale, t, useLanguage } from "./words.js";

const TOKEN = "snowland.token";
const LANGUAGE = "snowland.language";

const app = document.getElementById("app");
let shell = null;
let signedIn = new AbortController();

const logo = () => h("img.logo", { src: "icon.svg", alt: "" });

function languageButton() {
  const toggle = button("plain.language", t("language.other"), () => {
    useLanguage(toggle.lang);
    localStorage.setItem(LANGUAGE, locale());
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
    sessionStorage.setItem(TOKEN, token.value.trim());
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

function render(error) {
  document.documentElement.lang = locale();
  if (!shell) return signInPage(error);
  const { user_id: user, agent } = session.me;
  const brand = h("div.brand", logo(), h("div", h("strong", "Snowland"), h("span", agent ?? t("console"))));
  const account = h(
    "div.account",
    h("div.who", h("span.avatar", { "aria-hidden": "true" }, [...user][0]), h("span", user)),
    languageButton(),
    session.token() && button("plain", t("signout"), signOut),
  );
  shell.draw(app, brand, account);
}

/** Nothing of the last person's stays in the page. */
function forget() {
  signedIn.abort();
  signedIn = new AbortController();
  shell = null;
  document.title = "Snowland";
  announce("");
  fill(app);
}

/** An expired token leaves the drafts, for when the same person is back. */
function expire() {
  forget();
  sessionStorage.removeItem(TOKEN);
  render();
}

function signOut() {
  expire();
  new Saved(sessionStorage, session.me.user_id).clear();
  history.replaceState(null, "", location.pathname);
}

async function signIn() {
  forget();
  const { signal } = signedIn;
  try {
    const me = await call("v1/me");
    if (signal.aborted) return;
    session.me = me;
  } catch (error) {
    if (signal.aborted) return;
    render(session.token() || error.status !== 401 ? error : null);
    // A reload during a restart must not cost the session.
    if (error.isPassing)
      setTimeout(() => signal.aborted || app.querySelector("input").value || signIn(), 2000);
    return;
  }
  shell = new Shell(signal);
  render();
}

/** A link may carry a token in its fragment, which no server sees. It leaves the address bar at once. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem(TOKEN, token);
    history.replaceState(null, "", location.pathname);
  }
  return token;
}

session.token = () => sessionStorage.getItem(TOKEN);
session.onExpired = () => shell && expire();
addEventListener("hashchange", () => (takeToken() ? signIn() : shell?.navigate()));
addWords(CONSOLE_WORDS);
useLanguage(localStorage.getItem(LANGUAGE) ?? navigator.language);
document.body.append(announcer);
takeToken();
signIn();
