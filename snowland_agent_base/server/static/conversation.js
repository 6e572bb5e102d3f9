// One conversation of the customer's: the thread as the service has it, and the messages still on their way.

import { ApiError, call, events, newId, offline, route } from "./api.js";
import { coalesced, loader, pause } from "./timing.js";

const UNUSED = {
  messages: [],
  writes: [],
  approvals: [],
  runs: [],
  endings: [],
  handler: "bot",
  status: "idle",
};

export class Conversation {
  /** Null until it has been read, so that a failed request is never shown as an empty history. */
  thread = null;
  error = null;
  /** The answer that is being written: {runId, text}. */
  live = null;
  #saved;
  #closed;
  #onChange;
  #sending = null;

  constructor(id, { saved, signal, onChange, isNew }) {
    this.id = id;
    this.#saved = saved;
    this.#closed = signal;
    this.#onChange = onChange;
    this.outbox = saved.get(`outbox ${id}`) ?? [];
    if (isNew) this.thread = UNUSED;
    const report = (error) => {
      this.error = error;
      onChange();
    };
    this.refresh = loader(() => this.#read(), report, signal);
    this.#deliverAll();
  }

  async #read() {
    this.thread = await call(route`v1/threads/${this.id}`).catch((error) => {
      if (error.status === 404) return UNUSED;
      throw error;
    });
    // A message that was stopped on its way may have got through all the same.
    const late = this.outbox.find((message) => message.error?.code === "stopped" && this.hasArrived(message));
    if (late) this.stop().catch(() => {});
  }

  get isBusy() {
    return Boolean(this.#sending) || this.thread?.status === "running";
  }

  /** Whether the thread shows this message of the outbox already. */
  hasArrived({ position, error, text }) {
    if (position === undefined || !this.thread) return false;
    // Middleware may have changed its text. But after one that failed, other messages may have followed.
    const isIt = ({ role, content }) => role === "user" && (!error || content === text);
    return this.thread.messages.slice(position).some(isIt);
  }

  send(text, files) {
    this.outbox = this.outbox.filter((message) => !message.error || !this.hasArrived(message));
    this.outbox.filter(({ error }) => error).forEach((message) => delete message.position);
    this.outbox.push({ key: newId(), text, files });
    this.#changed();
    this.#deliverAll();
  }

  /** Under the message's own key, so one that did get through is not answered twice. */
  retry(message) {
    message.error = null;
    this.#changed();
    this.#deliverAll();
  }

  discard(message) {
    this.outbox = this.outbox.filter((each) => each !== message);
    this.#changed();
  }

  /** Nothing more is sent, and whatever runs is stopped, on any worker. */
  async stop() {
    const running = (this.thread?.runs ?? []).filter(({ status }) => status === "running");
    const runIds = new Set([this.live?.runId, ...running.map((run) => run.run_id)].filter(Boolean));
    this.outbox = this.outbox.filter((message) => !message.runId && !this.hasArrived(message));
    this.outbox.forEach((message) => (message.error ??= { code: "stopped" }));
    this.#sending?.abort();
    this.#changed();
    for (const runId of runIds) {
      await call(route`v1/runs/${runId}/abort`, {}).catch((error) => {
        if (error.code !== "not_running") throw error;
      });
    }
    this.refresh();
  }

  confirm(id, accepted) {
    return this.#ask(route`v1/confirmations/${id}`, { accepted });
  }

  withdraw(id) {
    return this.#ask(route`v1/withdrawals/${id}`, {});
  }

  askForAPerson() {
    return this.#ask(route`v1/threads/${this.id}/handoff`, {});
  }

  #ask(path, body) {
    return call(path, body).finally(this.refresh);
  }

  #changed() {
    if (this.#closed.aborted) return;
    const name = `outbox ${this.id}`;
    // A message must not go out after a reload without the files for which there was no room.
    const light = (message) =>
      message.files.length ? { ...message, files: [], error: { code: "files_lost" } } : message;
    if (!this.#saved.set(name, this.outbox)) this.#saved.set(name, this.outbox.map(light));
    this.#onChange();
  }

  /** One at a time, which keeps their order, and holds one connection at most. */
  async #deliverAll() {
    if (this.#sending) return;
    const next = () => !this.#closed.aborted && this.outbox.find(({ error }) => !error);
    for (let message = next(); message; message = next()) {
      this.#sending = new AbortController();
      await this.#deliver(message, AbortSignal.any([this.#closed, this.#sending.signal]));
      this.#sending = null;
      this.live = null;
      this.#changed();
    }
  }

  async #deliver(message, signal) {
    for (let misses = 0; !signal.aborted; misses += 1) {
      try {
        if (!this.thread && !(await this.refresh())) throw this.error ?? offline();
        await this.#stream(message, signal);
        if (!(await this.refresh())) throw this.error ?? offline();
        return this.discard(message);
      } catch (error) {
        if (signal.aborted) return;
        if (!error.isPassing) {
          message.error = { ...error, message: error.message };
          return;
        }
        message.isDelayed = true;
        this.#onChange();
        await pause(Math.min(0.5 + misses, 5), signal);
      }
    }
  }

  /** Send it, and follow its run until that ends or pauses. Sent again, it gives the same run from its start. */
  async #stream(message, signal) {
    message.position ??= this.thread.messages.length;
    this.#changed();
    const body = { message: message.text, thread_id: this.id, stream: true, attachments: message.files };
    const onOpen = (headers) => {
      message.runId = headers.get("X-Run-Id");
      message.isDelayed = false;
      this.live = { runId: message.runId, text: "" };
      this.#onChange();
    };
    const redraw = coalesced(this.#onChange, 0.04);
    const headers = { "Idempotency-Key": message.key };
    for await (const event of events("v1/chat", { body, headers, signal, onOpen })) {
      if (event.type === "end" && event.result) return;
      if (event.type === "error" && event.code) throw new ApiError(500, event);
      if (event.type === "token") this.live.text += event.text;
      if (event.type === "retract") this.live.text = "";
      redraw();
    }
    throw offline();
  }
}
