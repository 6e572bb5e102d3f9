// The chat's state. It outlasts a change of view or language, and follows its runs through any outage.

import { ApiError, call, events, newId } from "./api.js";

const RESENDS = 5;
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

function newTurn(fields) {
  return { text: "", status: "running", trace: [], approvals: new Map(), seen: "0", key: newId(), ...fields };
}

function apply(turn, event) {
  turn.runId = event.run_id;
  turn.seen = event.number;
  if (event.type === "token") turn.text += event.text;
  else if (event.type === "retract") turn.text = "";
  else if (event.type === "error" && event.code) turn.error = new ApiError(500, event);
  else if (event.type === "end") {
    turn.result = event.result;
    turn.seconds = (turn.seconds ?? 0) + (event.seconds ?? 0);
    turn.status = !event.result ? "failed" : event.result.interrupted ? "waiting" : "done";
  } else turn.trace.push(event);
  if (event.type === "answer") turn.text = event.text;
  if (event.type === "decision") turn.status = "running";
  if (event.approval) turn.approvals.set(event.approval.id, event.approval);
}

export class Conversation {
  turns = [];
  draft = "";
  onChange = () => {};
  #open = new AbortController();

  constructor(userId) {
    this.storageKey = `snowland.thread.${userId}`;
    this.threadId = sessionStorage.getItem(this.storageKey);
    if (this.threadId) this.#restore(this.threadId);
  }

  async #restore(threadId) {
    const thread = await call(`v1/threads/${threadId}`).catch(() => null);
    if (!thread || threadId !== this.threadId) return;
    const said = thread.messages.filter(({ role }) => role === "user" || role === "assistant");
    const past = said.map(({ role, content }) =>
      newTurn({ status: "done", [role === "user" ? "message" : "text"]: content }),
    );
    const open = thread.runs.filter(({ status }) => status === "running" || status === "waiting");
    const going = open.map((run) => newTurn({ runId: run.run_id }));
    this.turns.unshift(...past, ...going);
    this.onChange();
    going.forEach((turn) => this.#follow(turn));
  }

  close() {
    this.#open.abort();
  }

  reset() {
    this.close();
    this.#open = new AbortController();
    sessionStorage.removeItem(this.storageKey);
    Object.assign(this, { turns: [], threadId: null });
    this.onChange();
  }

  send(message) {
    this.threadId ??= newId();
    sessionStorage.setItem(this.storageKey, this.threadId);
    this.turns.push(newTurn({ message }));
    this.onChange();
    this.#follow(this.turns.at(-1));
  }

  /** Under the turn's own key, so a message that did get through is not answered twice. */
  retry(turn) {
    Object.assign(turn, newTurn({ key: turn.key, runId: null, error: null }));
    this.onChange(turn);
    this.#follow(turn);
  }

  stop() {
    const running = this.turns.filter((turn) => turn.status === "running" && turn.runId);
    running.forEach((turn) => call(`v1/runs/${turn.runId}/abort`, {}).catch(() => {}));
  }

  #stream(turn, signal) {
    if (turn.runId)
      return events(`v1/runs/${turn.runId}/events`, { headers: { "Last-Event-ID": turn.seen }, signal });
    const body = { message: turn.message, thread_id: this.threadId, stream: true };
    return events("v1/chat", { body, headers: { "Idempotency-Key": turn.key }, signal });
  }

  async #follow(turn) {
    const { signal } = this.#open;
    for (
      let misses = 0;
      !signal.aborted && (turn.status === "running" || turn.status === "waiting");
      misses++
    ) {
      if (misses > 1) await pause(Math.min(misses - 1, 5));
      try {
        for await (const event of this.#stream(turn, signal)) {
          apply(turn, event);
          turn.offline = false;
          misses = 0;
          this.onChange(turn, event);
        }
      } catch (error) {
        turn.offline = error.status === 0 || error.status === 429 || error.status > 500;
        if (!turn.offline || (!turn.runId && misses >= RESENDS)) {
          Object.assign(turn, { status: "failed", error, offline: false });
        }
        if (!signal.aborted) this.onChange(turn);
      }
    }
  }
}
