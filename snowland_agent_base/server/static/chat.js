import { announce, button, empty, fill, h, header, icon, problem } from "./dom.js";
import { trace } from "./trace.js";
import { t } from "./words.js";

const MARKS = { pending: "clock", approved: "check", rejected: "cross", expired: "clock" };

function approvalNote({ status, tool }) {
  const text = h("div", h("strong", t(`chat.${status}`)), h("code", tool));
  return h(`div.pause.${status}`, icon(MARKS[status]), text);
}

/** A turn's elements. They are updated in place, so focus and an open trace survive each event. */
function turnView(turn, conversation) {
  const [notes, answer, state] = [h("div.notes"), h("p.bubble.assistant"), h("div")];
  const [summary, layers] = [h("summary"), h("div.layers")];
  const details = h(
    "details.trace",
    { open: turn.open, ontoggle: () => (turn.open = details.open) },
    summary,
    layers,
  );
  const element = h(
    "li.turn",
    turn.message && h("p.bubble.user", turn.message),
    notes,
    answer,
    state,
    details,
  );
  const update = (event) => {
    Object.assign(answer, { textContent: turn.text, hidden: !turn.text });
    const thinking = turn.status === "running" && !turn.text && !turn.offline;
    if (event?.type === "token" && !state.firstChild) return;
    fill(notes, [...turn.approvals.values()].map(approvalNote));
    fill(
      state,
      thinking && h("p.typing", { role: "img", "aria-label": t("chat.thinking") }, h("i"), h("i"), h("i")),
      turn.offline && h("p.quiet", t("chat.reconnecting")),
      turn.status === "failed" && turn.error && problem(turn.error),
      turn.status === "failed" &&
        turn.message &&
        button("secondary", t("retry"), () => conversation.retry(turn)),
    );
    const told = trace(turn);
    details.hidden = !turn.trace.length;
    fill(summary, told.summary);
    fill(layers, told.layers);
  };
  update();
  return { element, update };
}

function composer(conversation) {
  const label = t("chat.message");
  const input = h("textarea", {
    rows: 1,
    maxlength: 100000,
    placeholder: t("chat.placeholder"),
    "aria-label": label,
  });
  const stop = h("button.round.secondary", { type: "button", "aria-label": t("chat.stop") }, icon("stop"));
  const form = h(
    "form.composer",
    input,
    stop,
    h("button.round.primary", { "aria-label": t("chat.send") }, icon("send")),
  );
  input.value = conversation.draft;
  input.addEventListener("input", () => (conversation.draft = input.value));
  input.addEventListener("keydown", (event) => {
    // Enter also picks a candidate in a Chinese input method; Safari reports that only as key code 229.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!input.value.trim()) return;
    conversation.send(input.value.trim());
    input.value = conversation.draft = "";
  });
  stop.addEventListener("click", () => (conversation.stop(), input.focus()));
  return { form, input, stop };
}

export function chat(main, { conversation, signal }) {
  const views = new Map();
  const scroller = h("div.scroller", { tabindex: 0, role: "region", "aria-label": t("chat.conversation") });
  const { form, input, stop } = composer(conversation);
  const restart = button("secondary", t("chat.new"), () => (conversation.reset(), input.focus()), "plus");
  const layOut = () => {
    conversation.turns.forEach((turn) => views.has(turn) || views.set(turn, turnView(turn, conversation)));
    const turns = conversation.turns.map((turn) => views.get(turn).element);
    fill(
      scroller,
      turns.length ? h("ol.turns", turns) : empty("chat", t("chat.empty"), t("chat.empty.note")),
    );
  };
  conversation.onChange = (turn, event) => {
    const atEnd = !turn || scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    if (turn) views.get(turn)?.update(event);
    else layOut();
    stop.hidden = !conversation.turns.some(({ status }) => status === "running");
    if (atEnd) scroller.scrollTop = scroller.scrollHeight;
    if (event?.type === "answer") announce(event.text);
    if (event?.approval) announce(t(`chat.${event.approval.status}`));
  };
  signal.addEventListener("abort", () => (conversation.onChange = () => {}));
  fill(main, header(t("nav.chat"), t("chat.note"), restart), scroller, form);
  conversation.onChange();
  if (matchMedia("(pointer: fine)").matches) input.focus();
}
