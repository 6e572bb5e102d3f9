// The inbox. After a decision it stays on that request, so a second click cannot land on the next one.

import { call } from "./api.js";
import { approvalCase } from "./decision.js";
import { announce, badge, button, empty, exact, fill, h, header, moment, problem, repeat } from "./dom.js";
import { t } from "./words.js";

const PAST = 100;

function row(approval, open) {
  const given = Object.entries(approval.edited_input ?? approval.tool_input);
  const brief = given.map(([name, value]) => `${name}: ${exact(value)}`).join(" · ");
  return h(
    "button.row",
    { type: "button", "data-id": approval.id, onclick: () => open(approval.id, { chosen: true }) },
    h("span.title", h("code", approval.tool), moment(approval.decided_at ?? approval.created_at)),
    h("span.brief", brief.slice(0, 200)),
    h("span.title", h("span.quiet", approval.user_id ?? "–"), badge(approval.status)),
  );
}

function moveWithArrows(event) {
  const way = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!way) return;
  event.preventDefault();
  event.target[way]?.focus();
}

export function approvals(main, { signal, count }) {
  const state = { filter: "pending", listed: null, id: null, status: null };
  const [list, alert, pane] = [h("div.rows", { onkeydown: moveWithArrows }), h("div"), h("div.case")];
  const tabs = ["pending", "decided"].map((name) => button(name, t(`inbox.${name}`), () => choose(name)));
  const inbox = h("div.inbox", h("div.queue", h("div.tabs", tabs), list), pane);
  const current = () => [...list.children].find((each) => each.dataset.id === state.id);
  const mark = () =>
    [...list.children].forEach((each) => each.setAttribute("aria-current", each.dataset.id === state.id));

  function back() {
    inbox.classList.remove("reading");
    (current() ?? tabs[0]).focus();
  }

  async function open(id, { chosen, notice } = {}) {
    if (id !== state.id) fill(pane); // Or the last request's buttons would sit beside this one's mark.
    state.id = id;
    mark();
    const approval = await call(`v1/approvals/${id}`).catch((error) => void (notice = error));
    if (state.id !== id) return;
    state.status = approval?.status;
    const onDecided = (error) => open(id, { chosen: true, notice: error }).then(refresh);
    const parts = approval ? approvalCase(approval, onDecided) : [];
    fill(pane, button("plain.back", t("inbox.back"), back, "back"), notice && problem(notice), parts);
    if (chosen) inbox.classList.add("reading");
    pane.querySelector(".transcript")?.scrollTo(0, 1e9);
    if (!chosen) return;
    pane.querySelector("h2")?.focus();
    if (approval) announce(t(`status.${approval.status}`));
  }

  function showList(records) {
    const listed = JSON.stringify([state.filter, records.map(({ id }) => id)]);
    if (listed === state.listed) return;
    state.listed = listed;
    const focused = list.contains(document.activeElement) && document.activeElement.dataset.id;
    const nothing = empty("approvals", t(`inbox.${state.filter}.empty`), t(`inbox.${state.filter}.note`));
    fill(list, records.length ? records.map((record) => row(record, open)) : nothing);
    if (focused) [...list.children].find((each) => each.dataset.id === focused)?.focus();
    if (!state.id && records.length) open(records[0].id);
    mark();
  }

  async function refresh() {
    const { filter } = state;
    try {
      const pending = await call("v1/approvals");
      const records =
        filter === "pending" ? pending : await call(`v1/approvals?status=decided&limit=${PAST}`);
      count(pending.length);
      fill(alert);
      if (filter === state.filter) showList(records);
      const settledElsewhere = state.status === "pending" && !pending.some(({ id }) => id === state.id);
      if (state.id && settledElsewhere && !pane.querySelector("fieldset:disabled")) open(state.id);
    } catch (error) {
      fill(alert, problem(error));
    }
  }

  function choose(filter) {
    Object.assign(state, { filter, id: null, status: null, listed: null });
    tabs.forEach((tab) => tab.setAttribute("aria-pressed", tab.classList.contains(filter)));
    fill(pane);
    refresh();
  }

  fill(main, header(t("nav.approvals"), t("inbox.note")), alert, inbox);
  tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === 0));
  repeat(2, signal, refresh);
}
