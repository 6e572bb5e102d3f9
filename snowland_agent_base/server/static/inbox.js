// Takeover: the conversations that were handed to staff, to take, write in and hand back.

import { call, route, session } from "./api.js";
import { composer } from "./composer.js";
import { action, badge, empty, fill, h, header, moment, reconcile, reportIn, tabs } from "./dom.js";
import { follower, line, timeline, writeCard } from "./messages.js";
import { searchBox, Workbench } from "./queue.js";
import { loader, repeat } from "./timing.js";
import { t } from "./words.js";

const whyOf = ({ reason, by }) => reason ?? t(`inbox.by.${by}`, {}, t("inbox.by"));

function row(handoff) {
  return [
    h(
      "span.title",
      h("strong", handoff.user_id ?? t("inbox.guest")),
      moment(handoff.closed_at ?? handoff.since),
    ),
    h("span.brief", whyOf(handoff).slice(0, 200)),
    h("span.title", h("span.quiet.brief", handoff.taken_by), badge(handoff.status)),
  ];
}

/** `change(verb, body)` posts to the thread. */
function controls(handoff, change, alert) {
  if (!handoff || handoff.status === "closed")
    return action("secondary", t("inbox.handoff"), alert, () => change("handoff", {}));
  if (handoff.status === "waiting")
    return action("primary", t("inbox.take"), alert, () => change("take", {}));
  if (handoff.taken_by !== session.me.user_id) {
    return action("secondary", t("inbox.force", { who: handoff.taken_by }), alert, () =>
      change("take", { force: true }),
    );
  }
  const label = t("inbox.note.label");
  const note = h("input", { maxlength: 10000, placeholder: label, "aria-label": label });
  const handBack = () => change("hand-back", { note: note.value.trim() || null });
  return h("div.hand-back", note, action("secondary", t("inbox.return"), alert, handBack));
}

function handedThread(id, { feed, chats }, signal) {
  const failure = h("div");
  const alert = h("div");
  const top = h("div.thread-top");
  const transcript = h("ol.transcript");
  const scroller = h(
    "div.history-scroller",
    { tabindex: 0, role: "region", "aria-label": t("chat.conversation") },
    transcript,
  );
  const toEnd = follower(scroller, transcript);
  const change = (verb, body) => call(route`v1/inbox/${id}/${verb}`, body).finally(refresh);
  const onSend = (message) => change("messages", { message }).then(toEnd);
  const box = composer({ saved: chats.saved, name: `reply ${id}`, onSend });
  const card = h("section.card.handed", { hidden: true }, top, alert, scroller, box.element);

  async function load() {
    const thread = await call(route`v1/inbox/${id}`);
    const { handoff } = thread;
    const heading = () =>
      h(
        "div",
        h("div.title", h("h2", thread.user_id ?? t("inbox.guest")), handoff && badge(handoff.status)),
        handoff && h("p.quiet.said", whyOf(handoff), " · ", moment(handoff.since)),
      );
    reconcile(top, [
      ["heading", handoff, heading],
      ["controls", [handoff?.status, handoff?.taken_by], () => controls(handoff, change, alert)],
    ]);
    const parts = timeline(thread, {
      message: (message, index) => [index, message, () => line(message, id)],
      write: (write) => [write.id, write, () => writeCard(write)],
    });
    reconcile(transcript, parts);
    const isMine = handoff?.status === "taken" && handoff.taken_by === session.me.user_id;
    box.element.hidden = !isMine && handoff?.status !== "waiting";
    card.hidden = false;
  }

  const refresh = loader(load, reportIn(failure), signal);
  feed.listen(signal, (event) => (event.type === "ready" || event.thread_id === id) && refresh());
  // While the agent has the thread, its turns are no events of this queue's.
  repeat(5, signal, refresh);
  return h("div", failure, card);
}

export function inbox(main, context) {
  const { feed, signal } = context;
  const wanted = { tab: "open", customer: "" };
  const change = (name) => (value) => {
    wanted[name] = value;
    bench.restart();
  };
  const source = () => {
    const query =
      wanted.tab === "mine" ? { status: "taken", taken_by: session.me.user_id } : { status: wanted.tab };
    const words = wanted.customer ? "filter" : "inbox";
    const nothing = () => empty("inbox", t(`${words}.empty`), t(`${words}.note`));
    return { path: "v1/inbox", query: { ...query, user_id: wanted.customer }, nothing };
  };
  const bench = new Workbench({
    name: "inbox",
    signal,
    source,
    row,
    idOf: (handoff) => handoff.thread_id,
    show: (id, shown) => handedThread(id, context, shown),
    filters: [
      tabs({ open: t("inbox.open"), mine: t("inbox.mine"), closed: t("inbox.closed") }, change("tab")),
      searchBox(t("inbox.customer"), change("customer")),
    ],
  });
  fill(main, header(t("nav.inbox"), t("inbox.about")), bench.element);
  feed.watch("inbox", signal, bench.list.refresh);
  return bench;
}
