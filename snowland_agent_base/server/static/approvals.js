// The approver's queue, and the history of decisions.

import { session } from "./api.js";
import { approvalCase, outcomeOf } from "./case.js";
import { badge, empty, fill, h, header, moment, reconcile, tabs } from "./dom.js";
import { brief, toolName } from "./names.js";
import { searchBox, Workbench } from "./queue.js";
import { repeat } from "./timing.js";
import { t } from "./words.js";

const PAST = ["decided", "approved", "rejected", "expired", "withdrawn"];

function row(approval) {
  const { status, votes, count } = approval;
  const voters = votes.map(({ approver }) => approver ?? t("verdict.someone")).join(", ");
  const who = [approval.user_id ?? "–", voters || approval.approver].filter(Boolean).join(" → ");
  const tally = status === "pending" && count > 1 && h("span.badge.busy", `${votes.length}/${count}`);
  return [
    h("span.title", h("strong", toolName(approval.tool)), moment(approval.decided_at ?? approval.created_at)),
    h("span.brief", brief(approval.edited_input ?? approval.tool_input).slice(0, 200)),
    h(
      "span.title",
      h("span.quiet.brief", who),
      status === "pending" && approval.escalated && h("span.badge.bad", t("case.escalated")),
      tally || badge(outcomeOf(approval)),
    ),
  ];
}

export function approvals(main, { feed, signal }) {
  const wanted = { isPast: false, search: "" };
  const restart = () => {
    status.hidden = !wanted.isPast;
    fill(mineLabel, t(wanted.isPast ? "filter.decided" : "filter.mine"));
    bench.restart();
  };
  const change = (name, value) => {
    wanted[name] = value;
    restart();
  };
  const option = (value, label) => h("option", { value }, label);
  const status = h(
    "select",
    { "aria-label": t("filter.status"), onchange: restart, hidden: true },
    PAST.map((name) => option(name, t(name === "decided" ? "filter.status.all" : `status.${name}`))),
  );
  const tool = h("select", { "aria-label": t("filter.tool"), onchange: restart });
  const mine = h("input", { type: "checkbox", onchange: restart });
  const mineLabel = h("span", t("filter.mine"));
  const tools = new Set(session.me.approval_tools);
  const offerTools = () =>
    reconcile(
      tool,
      ["", ...tools].map((name) => [
        name,
        null,
        () => option(name, name ? toolName(name) : t("filter.tool.all")),
      ]),
    );

  function source() {
    const query = { search: wanted.search, tool: tool.value };
    if (wanted.isPast)
      Object.assign(query, { status: status.value, approver: mine.checked && session.me.user_id });
    else query.mine = mine.checked;
    const isFiltered =
      wanted.search || tool.value || mine.checked || (wanted.isPast && status.selectedIndex > 0);
    const kind = wanted.isPast ? "approvals.decided" : "approvals.pending";
    const words = isFiltered ? "filter" : kind;
    return {
      path: "v1/approvals",
      query,
      nothing: () => empty("approvals", t(`${words}.empty`), t(`${words}.note`)),
    };
  }

  const bench = new Workbench({
    name: "approvals",
    signal,
    source,
    idOf: ({ id }) => id,
    row(approval) {
      // A policy may hold any tool, so those that appear are offered too.
      if (!tools.has(approval.tool) && tools.add(approval.tool)) offerTools();
      return row(approval);
    },
    show: (id, shown) => approvalCase(id, feed, shown),
    filters: [
      tabs({ pending: t("approvals.pending"), past: t("approvals.decided") }, (tab) =>
        change("isPast", tab === "past"),
      ),
      searchBox(t("filter.search"), (text) => change("search", text)),
      h("div.selects", tool, status),
      h("label.choice", mine, mineLabel),
    ],
  });
  offerTools();
  fill(main, header(t("nav.approvals"), t("approvals.note")), bench.element);
  feed.watch("approvals", signal, bench.list.refresh);
  // A settlement or a late result changes an outcome, and is no event of this queue's.
  repeat(15, signal, bench.list.refresh);
  return bench;
}
