// The form that approves, edits or rejects a call.

import { call, parse, route } from "./api.js";
import { button, callout, fill, h, problem } from "./dom.js";
import { argumentList, fieldName } from "./names.js";
import { t } from "./words.js";

const STALE = /^(already_|changed$)/;
const LOOK_AGAIN_SECONDS = 1.5;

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
  return { name, input, read, element: h("label", h("span", { title: name }, fieldName(name)), input) };
}

function fieldsFor(given, parameters) {
  const known = parameters?.properties ?? {};
  return Object.keys({ ...given, ...known }).map((name) => field(name, given[name], known[name]));
}

/** Where the browser cannot keep a long number whole, an edit would change it unseen. */
const canEdit = (given) => Boolean(JSON.rawJSON) || !/(^|[:,[])-?\d{16,}/.test(JSON.stringify(given));

export function decisionForm(approval, { onDecided, isChanged }) {
  const { tool_input: asked, edited_input: edited, refusal, parameters } = approval;
  // An edit that the tool refused is offered again, to be corrected.
  let fields = refusal && canEdit(refusal.tool_input) ? fieldsFor(refusal.tool_input, parameters) : null;
  const shown = h("div");
  const reason = h("textarea", {
    id: "reason",
    rows: 2,
    maxlength: 10000,
    placeholder: t("decide.placeholder"),
  });
  const alert = h("div");
  const actions = h("div.actions");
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
    const body = { approved, reason: reason.value.trim() || null, version: approval.version };
    reason.setCustomValidity(approved || body.reason ? "" : t("decide.why"));
    fields?.forEach(({ input }) => input.setCustomValidity(""));
    if (approved && fields)
      body.tool_input = Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
    if (!form.reportValidity()) return;
    fieldset.disabled = true;
    fill(alert, h("p.quiet", { role: "status" }, t("decide.sending")));
    try {
      await call(route`v1/approvals/${approval.id}`, body);
      await onDecided();
      fill(alert);
    } catch (error) {
      fill(alert, !STALE.test(error.code) && problem(error));
      if (STALE.test(error.code)) await onDecided(error);
    }
    fieldset.disabled = false;
    (fields?.[0]?.input ?? reason).focus();
  }

  function draw() {
    const edit = button(
      "secondary.edit",
      t(fields ? "decide.undo" : "edit"),
      toggleEditing,
      !fields && "edit",
    );
    edit.hidden = !Object.keys({ ...asked, ...parameters?.properties }).length || !canEdit(edited ?? asked);
    const approve = button(
      "approve",
      t(fields ? "decide.approve.edited" : "decide.approve"),
      () => decide(true),
      "check",
    );
    fill(
      shown,
      fields
        ? h(
            "div.fields",
            fields.map(({ element }) => element),
          )
        : argumentList(asked, edited),
    );
    fill(
      actions,
      approve,
      edit,
      button("reject", t("decide.reject"), () => decide(false), "cross"),
    );
  }

  function toggleEditing() {
    fields = fields ? null : fieldsFor(edited ?? asked, parameters);
    draw();
    (fields?.[0].input ?? actions.querySelector(".edit")).focus();
  }

  reason.addEventListener("input", () => reason.setCustomValidity(""));
  draw();
  // A click that was aimed at the old arguments must not approve the new ones.
  fieldset.disabled = isChanged;
  if (isChanged) setTimeout(() => (fieldset.disabled = false), LOOK_AGAIN_SECONDS * 1000);
  return form;
}
