// One approval: the exact call, the conversation behind it, and the form that decides it.

import { call, parse } from "./api.js";
import { argumentList, badge, button, exact, fill, h, icon, moment, problem } from "./dom.js";
import { t } from "./words.js";

/** An input for one argument. Text is edited as text, and everything else as JSON. */
function field(name, value, schema) {
  const isText =
    typeof value === "string" || (value == null && JSON.stringify(schema ?? {}).includes('"string"'));
  const start = value == null && isText ? "" : isText ? value : (JSON.stringify(value, null, 2) ?? "");
  const input = h(start.includes("\n") ? "textarea" : "input", { spellcheck: "false", autocomplete: "off" });
  input.value = start;
  const untouched = input.value;
  input.addEventListener("input", () => input.setCustomValidity(""));
  const read = () => {
    if (input.value === untouched) return value;
    try {
      return isText ? input.value : parse(input.value);
    } catch {
      input.setCustomValidity(t(typeof value === "number" ? "call.number" : "call.json"));
    }
  };
  return { name, input, read, element: h("label", h("span", exact(name)), input) };
}

function fieldsFor({ tool_input: given, parameters }) {
  const known = parameters?.properties ?? {};
  return Object.keys({ ...given, ...known }).map((name) => field(name, given[name], known[name]));
}

/** Where the browser cannot keep a long number whole, an edit would change it unseen. */
const canEdit = (given) => Boolean(JSON.rawJSON) || !/(^|[:,[])-?\d{16,}/.test(JSON.stringify(given));

function decisionForm(approval, onDecided) {
  let fields = null;
  const shown = h("div", argumentList(approval.tool_input));
  const reason = h("textarea", {
    id: "reason",
    rows: 2,
    maxlength: 10000,
    placeholder: t("decide.placeholder"),
  });
  const [alert, actions] = [h("div"), h("div.actions")];
  const fieldset = h(
    "fieldset",
    shown,
    h("label", { for: "reason" }, t("decide.reason")),
    reason,
    alert,
    actions,
  );
  // Enter in a field must not move money: only the buttons decide.
  const form = h("form.decide", { onsubmit: (event) => event.preventDefault() }, fieldset);

  async function decide(approved) {
    const body = { approved, reason: reason.value.trim() || null };
    reason.setCustomValidity(approved || body.reason ? "" : t("decide.why"));
    fields?.forEach(({ input }) => input.setCustomValidity(""));
    if (approved && fields)
      body.tool_input = Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
    if (!form.reportValidity()) return;
    fieldset.disabled = true;
    fill(alert, h("p.quiet", { role: "status" }, t("decide.sending")));
    try {
      await call(`v1/approvals/${approval.id}`, body);
      onDecided();
    } catch (error) {
      if (error.code.startsWith("already_")) return onDecided(error);
      fieldset.disabled = false;
      fill(alert, problem(error));
      (fields?.[0]?.input ?? reason).focus();
    }
  }

  function showActions() {
    const edit = button(
      "secondary.edit",
      t(fields ? "decide.undo" : "decide.edit"),
      toggleEditing,
      !fields && "edit",
    );
    edit.hidden = !fieldsFor(approval).length || !canEdit(approval.tool_input);
    const approve = button(
      "approve",
      t(fields ? "decide.approve.edited" : "decide.approve"),
      () => decide(true),
      "check",
    );
    fill(
      actions,
      approve,
      edit,
      button("reject", t("decide.reject"), () => decide(false), "cross"),
    );
  }

  function toggleEditing() {
    fields = fields ? null : fieldsFor(approval);
    fill(
      shown,
      fields
        ? h(
            "div.fields",
            fields.map(({ element }) => element),
          )
        : argumentList(approval.tool_input),
    );
    showActions();
    (fields?.[0].input ?? actions.querySelector(".edit")).focus();
  }

  reason.addEventListener("input", () => reason.setCustomValidity(""));
  showActions();
  return form;
}

function verdict({ status, approver, reason, tool_input: given, edited_input: edited, ...times }) {
  const what = t(edited ? "verdict.edited" : `verdict.${status}`, { who: approver ?? t("verdict.someone") });
  const text = h(
    "div",
    h("strong", what),
    " ",
    moment(times.decided_at ?? times.expires_at),
    reason && h("p", reason),
  );
  const mark = { approved: "check", rejected: "cross", expired: "clock" }[status];
  return [argumentList(given, edited), h(`div.pause.${status}`, icon(mark), text)];
}

function transcript(messages) {
  const line = ({ role, name, content }) =>
    role === "user" || role === "assistant"
      ? h(`li.bubble.${role}`, h("span.unseen", `${t(`role.${role}`)}: `), content)
      : h("li.result", h("code", name ?? role), h("span", content));
  return h("ol.transcript", { tabindex: 0, "aria-label": t("chat.conversation") }, messages.map(line));
}

export function approvalCase(approval, onDecided) {
  const { status, tool, expires_at: expiry } = approval;
  const facts = [
    [t("case.customer"), approval.user_id ?? "–"],
    [t("case.asked"), moment(approval.created_at)],
    status === "pending" && expiry && [t("case.expires"), moment(expiry)],
  ];
  return [
    h("section.card.history", h("h3", t("chat.conversation")), transcript(approval.messages)),
    h(
      "section.card",
      h("div.title", h("h2", { tabindex: -1 }, h("code", tool)), badge(status)),
      approval.description && h("p.quiet", approval.description),
      h(
        "dl.facts",
        facts.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
      ),
      h("h3", t("case.call")),
      status === "pending" ? decisionForm(approval, onDecided) : verdict(approval),
    ),
  ];
}
