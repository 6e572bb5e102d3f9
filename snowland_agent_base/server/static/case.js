// One request: the exact call, who has voted, the same write's past, the conversation, and what came of it.

import { call, route, session } from "./api.js";
import { decisionForm } from "./decision.js";
import {
  announce,
  badge,
  callout,
  exact,
  facts,
  fill,
  h,
  moment,
  problem,
  reconcile,
  reportIn,
} from "./dom.js";
import { follower, line } from "./messages.js";
import { argumentList, brief, toolName } from "./names.js";
import { loader, repeat } from "./timing.js";
import { t } from "./words.js";

/** An approved call may still fail, so it is known by its outcome. */
export const outcomeOf = ({ status, outcome }) => (status === "approved" ? (outcome ?? status) : status);

const quorum = ({ role, count }) => t(role ? "case.quorum.role" : "case.quorum", { n: count, role });

function summary(approval) {
  const isPending = approval.status === "pending";
  const { escalated, escalate_to: standIn, escalate_at: escalation, expires_at: expiry } = approval;
  return h(
    "div",
    h("div.title", h("h2", toolName(approval.tool)), badge(outcomeOf(approval))),
    h("p.quiet.about", h("code", approval.tool), " ", approval.description),
    facts(
      [t("case.customer"), approval.user_id],
      [t("case.asked"), moment(approval.created_at)],
      isPending && [t("case.needs"), [approval, ...approval.also].map(quorum).join(" + ")],
      isPending && expiry && [t("case.expires"), moment(expiry)],
      isPending && escalated && [t("case.escalated"), standIn],
      isPending && !escalated && escalation && [t("case.escalates"), moment(escalation)],
    ),
  );
}

function earlierWrites(writes) {
  const item = (write) =>
    h("li.title", h("span", moment(write.created_at), " · ", brief(write.tool_input)), badge(write.status));
  return callout("unknown", h("strong", t("case.earlier")), h("ul.earlier", writes.map(item)));
}

function votes(cast) {
  const item = ({ approver, approved, roles, reason, at }) =>
    h(
      "li",
      h(
        "strong",
        t(approved ? "verdict.approved" : "verdict.rejected", { who: approver ?? t("verdict.someone") }),
      ),
      h(
        "span.quiet",
        roles.map((role) => ` · ${role}`),
        " · ",
        moment(at),
      ),
      reason && h("p.said", reason),
    );
  return h("div", h("h3", t("case.votes")), h("ul.votes", cast.map(item)));
}

function verdict(approval) {
  const { status, approver, reason, edited_input: edited } = approval;
  const outcome = outcomeOf(approval);
  const who = approver ?? t("verdict.someone");
  const decision = t(edited && status === "approved" ? "verdict.edited" : `verdict.${status}`, { who });
  return h(
    "div.verdict",
    argumentList(approval.tool_input, edited),
    callout(
      outcome,
      status === "approved" &&
        h("strong.block", t(`outcome.${outcome}`, {}, t(`status.${outcome}`, {}, outcome))),
      h(status === "approved" ? "span" : "strong", decision),
      " ",
      moment(approval.decided_at ?? approval.expires_at),
      reason && h("p.said", reason),
    ),
  );
}

/** Why this person cannot vote now, if that is so. The service checks it too. */
function obstacle({ user_id: customer, role, escalated, escalate_to: standIn, votes: cast }) {
  const { user_id: me, roles } = session.me;
  if (customer === me) return t("error.own_request");
  if (cast.some(({ approver }) => approver === me)) return t("case.voted");
  const hasRole = !role || roles.includes(role) || (escalated && roles.includes(standIn));
  return !hasRole && t("case.role", { role });
}

function decisionParts(approval, onDecided, firstVersion) {
  const { status, refusal, version } = approval;
  if (status !== "pending") return [["verdict", [status, approval.outcome], () => verdict(approval)]];
  const why = obstacle(approval);
  const refused = () =>
    callout(
      "failed",
      h("strong", t("case.refused")),
      h("p", brief(refusal.tool_input)),
      h("p.said", exact(refusal.error ?? "")),
    );
  const readOnly = () =>
    h("div", argumentList(approval.tool_input, approval.edited_input), callout("pending", why));
  const isChanged = version !== firstVersion;
  return [
    refusal && ["refusal", refusal, refused],
    !refusal &&
      isChanged &&
      approval.edited_input && ["changed", null, () => callout("unknown", t("case.changed"))],
    why
      ? ["barred", [version, why], readOnly]
      : ["form", [version, refusal], () => decisionForm(approval, { onDecided, isChanged })],
  ];
}

export function approvalCase(id, feed, signal) {
  const alert = h("div");
  const notice = h("div");
  const card = h("section.card.request");
  const transcript = h("ol.transcript");
  const scroller = h(
    "div.history-scroller",
    { tabindex: 0, role: "region", "aria-label": t("chat.conversation") },
    transcript,
  );
  const toInbox = h("a", { hidden: !session.me.roles.includes("staff") }, t("case.open"));
  const body = h(
    "div.case",
    { hidden: true },
    h("section.card.history", h("div.title", h("h3", t("chat.conversation")), toInbox), scroller),
    card,
  );
  let approval = null;
  let firstVersion = null;

  async function onDecided(error) {
    fill(notice, error && problem(error));
    await refresh();
    announce(t(`status.${outcomeOf(approval)}`));
    card.tabIndex = -1;
    card.focus({ preventScroll: true });
  }

  async function load() {
    approval = await call(route`v1/approvals/${id}`);
    firstVersion ??= approval.version;
    const { messages, earlier_writes: earlier, ...record } = approval;
    const showsVotes = record.votes.length > (record.status === "pending" ? 0 : 1);
    reconcile(
      transcript,
      messages.map((message, index) => [index, message, () => line(message, record.thread_id)]),
    );
    reconcile(card, [
      ["summary", record, () => summary(record)],
      earlier?.length > 0 && ["earlier", earlier, () => earlierWrites(earlier)],
      showsVotes && ["votes", record.votes, () => votes(record.votes)],
      ["heading", null, () => h("h3", t("case.call"))],
      ...decisionParts(record, onDecided, firstVersion),
    ]);
    toInbox.href = route`#/inbox/${record.thread_id}`;
    body.hidden = false;
  }

  const refresh = loader(load, reportIn(alert), signal);
  const concerns = (event) =>
    event.type === "ready" || event.thread_id === approval?.thread_id || event.id === id;
  feed.listen(signal, (event) => concerns(event) && refresh());
  // What the customer says meanwhile, such as "never mind", is no event of this queue's.
  repeat(4, signal, refresh);
  follower(scroller, transcript);
  return h("div", alert, notice, body);
}
