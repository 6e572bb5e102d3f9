// The customer's chat, which the console and the widget share.

import { session } from "./api.js";
import { composer } from "./composer.js";
import {
  action,
  badge,
  button,
  callout,
  empty,
  exact,
  fill,
  h,
  iconButton,
  moment,
  problem,
  reconcile,
} from "./dom.js";
import { markdown } from "./markdown.js";
import { bubble, follower, timeline, writeCard } from "./messages.js";
import { t } from "./words.js";

function confirmationButtons(conversation, id, alert) {
  const answer = (accepted) => async () => {
    buttons.disabled = true;
    await conversation.confirm(id, accepted).finally(() => (buttons.disabled = false));
  };
  const buttons = h(
    "fieldset.choices",
    action("primary", t("chat.yes"), alert, answer(true), "check"),
    action("secondary", t("chat.no"), alert, answer(false)),
  );
  return h("li", buttons);
}

function unsent(message, conversation, restore) {
  const edit = () => {
    conversation.discard(message);
    restore(message);
  };
  const canRetry = message.error?.code !== "files_lost";
  const files = message.files.map(({ name }) => h("p.said.filename", exact(name)));
  return h(
    "li.unsent",
    !conversation.hasArrived(message) && h("div.bubble.user", h("p.said", message.text), files),
    message.isDelayed && !message.error && h("p.quiet", t("chat.delayed")),
    message.error && [
      problem(message.error),
      h(
        "div.choices",
        canRetry && button("secondary", t("retry"), () => conversation.retry(message)),
        button("secondary", t("edit"), edit),
      ),
    ],
  );
}

/** What follows the thread's own messages: the answer being written, and messages on their way. */
function pendingParts(conversation, restore, isOffline) {
  const { thread, live, outbox } = conversation;
  const hasEnded = thread?.runs.some((run) => run.run_id === live?.runId && run.status !== "running");
  const text = !hasEnded && live?.text;
  const isStalled = isOffline || outbox.some((message) => message.isDelayed && !message.error);
  const isThinking = conversation.isBusy && !text && !hasEnded && !isStalled && thread?.handler !== "human";
  const dots = () =>
    h("li.typing", { role: "img", "aria-label": t("chat.thinking") }, h("i"), h("i"), h("i"));
  const part = (message) => [
    message.key,
    [message.error, message.isDelayed, conversation.hasArrived(message)],
    () => unsent(message, conversation, restore),
  ];
  const shown = outbox.filter((message) => message.error || !conversation.hasArrived(message));
  const isQueued = (message) => message.position === undefined && !message.error;
  const hasFailed = thread?.runs.at(-1)?.status === "failed" && !outbox.length;
  return [
    hasFailed && ["failed", null, () => h("li", problem({ code: "internal" }))],
    ...shown.filter((message) => !isQueued(message)).map(part),
    text && ["live", text, () => h("li.bubble.assistant.live", markdown(text))],
    isThinking && ["dots", null, dots],
    ...shown.filter(isQueued).map(part),
  ];
}

function threadParts(conversation, alert, trace) {
  const { thread } = conversation;
  const withdraw = (id) => action("secondary", t("chat.withdraw"), alert, () => conversation.withdraw(id));
  const parts = timeline(thread, {
    message: (message, index) =>
      ["user", "assistant"].includes(message.role) && [
        index,
        message,
        () => bubble(message, conversation.id),
      ],
    ending: trace && ((ending) => [`trace ${ending.run_id}`, ending, () => h("li.traced", trace(ending))]),
    write: (write) => {
      const isOpen = thread.approvals.some(({ id }) => id === write.id);
      return [write.id, [write, isOpen], () => writeCard(write, isOpen && withdraw(write.id))];
    },
  });
  const asked = !conversation.isBusy && thread.handler === "bot" && thread.confirmation?.id;
  return [
    ...parts,
    asked && [`ask ${asked}`, null, () => confirmationButtons(conversation, asked, alert)],
    thread.handler === "human" && ["human", null, () => h("li", callout("human", t("chat.human")))],
  ];
}

function conversationView(chats, trace) {
  const conversation = chats.current;
  const turns = h("ol.turns");
  const scroller = h(
    "div.scroller",
    { tabindex: 0, role: "region", "aria-label": t("chat.conversation") },
    turns,
  );
  const alert = h("div");
  const state = h("div");
  const latest = button("secondary.latest", t("chat.latest"), () => toEnd(), "down");
  latest.hidden = true;
  const toEnd = follower(scroller, turns, (hasLeft) => (latest.hidden = !hasLeft));
  const report = (error) => fill(alert, problem(error));
  const stop = iconButton("secondary", t("chat.stop"), () => conversation.stop().catch(report), "stop");
  const onSend = (text, files) => {
    fill(alert);
    conversation.send(text, files);
    toEnd();
  };
  const box = composer({
    saved: chats.saved,
    name: `draft ${conversation.id}`,
    onSend,
    takesFiles: true,
    extra: stop,
  });
  const update = () => {
    const { thread, error } = conversation;
    const { isOffline } = chats.feed;
    const parts = [
      ...(thread ? threadParts(conversation, alert, trace) : []),
      ...pendingParts(conversation, box.restore, isOffline),
    ].filter(Boolean);
    const welcome = () => h("li.welcome", empty("chat", t("chat.empty"), t("chat.empty.note")));
    if (!thread) parts.unshift(["loading", null, () => h("li.quiet", t("loading"))]);
    reconcile(turns, parts.length ? parts : [["welcome", null, welcome]]);
    reconcile(state, [
      isOffline && ["offline", null, () => h("p.offline", { role: "status" }, t("chat.reconnecting"))],
      !isOffline && error && ["error", error.code, () => problem(error)],
    ]);
    stop.hidden = !conversation.isBusy;
  };
  const element = h("div.conversation", scroller, h("div.foot", latest, state, alert, box.element));
  return { conversation, element, update, report, input: box.input };
}

function listParts(chats, open) {
  const row = (thread, isCurrent, isUnread) =>
    h(
      isUnread ? "button.row.unread" : "button.row",
      { type: "button", "aria-current": String(isCurrent), onclick: () => open(thread.thread_id) },
      h("span.brief", thread.title || t("chat.untitled")),
      h(
        "span.title",
        moment(thread.updated_at),
        isUnread && h("span.badge.new", t("chat.unread")),
        thread.status !== "idle" && badge(thread.status),
      ),
    );
  const rows = (chats.list ?? []).map((thread) => {
    const state = [thread, thread.thread_id === chats.current.id, chats.isUnread(thread)];
    return [`thread ${thread.thread_id}`, state, () => row(...state)];
  });
  return [
    chats.error && ["error", chats.error.code, () => problem(chats.error)],
    chats.list?.length === 0 && ["none", null, () => h("p.quiet", t("chat.none"))],
    ...rows,
    chats.hasMore && ["more", null, () => button("secondary", t("more"), () => chats.showMore())],
  ];
}

/** `trace(ending)` draws the line under an answer, and `extra` goes at the end of the bar. */
export function chatPane(chats, { signal, title, trace, extra }) {
  const rows = h("div.rows");
  const stage = h("div.stage");
  const unread = h("span.count");
  const toggle = iconButton(
    "plain.history",
    t("chat.all"),
    () => setListing(!pane.classList.contains("listing")),
    "list",
  );
  const person = button(
    "plain",
    t("chat.person"),
    () => view.conversation.askForAPerson().catch(view.report),
    "inbox",
  );
  const restart = iconButton("secondary", t("chat.new"), () => open(null), "plus");
  const bar = h("header.bar", toggle, h("h1", { tabindex: -1 }, title), person, restart, extra);
  const pane = h("div.chat-pane", bar, h("section.threads", { "aria-label": t("chat.all") }, rows), stage);
  let view = null;

  function setListing(isListing) {
    pane.classList.toggle("listing", isListing);
    toggle.setAttribute("aria-expanded", isListing);
  }

  function open(id) {
    setListing(false);
    chats.open(id);
    focus();
  }

  function focus() {
    if (matchMedia("(pointer: fine)").matches) view.input.focus();
  }

  function update() {
    if (view?.conversation !== chats.current) {
      view = conversationView(chats, trace);
      fill(stage, view.element);
    }
    view.update();
    reconcile(rows, listParts(chats, open));
    const { thread } = chats.current;
    person.hidden = !(session.me.handoff && thread?.handler === "bot" && thread.messages.length);
    unread.textContent = chats.unreadCount || "";
  }

  toggle.append(unread);
  setListing(false);
  chats.isInSight = () => !signal.aborted && stage.checkVisibility();
  chats.addEventListener("change", update, { signal });
  update();
  return { element: pane, open, focus };
}
