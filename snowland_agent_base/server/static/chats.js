// All of a customer's conversations: their list, which one is open, and what happened out of sight.

import { newId, pages, session } from "./api.js";
import { Conversation } from "./conversation.js";
import { Saved } from "./saved.js";
import { loader } from "./timing.js";

const SAID = ["answer", "post", "notice"];
const CHANGES = [...SAID, "message", "write", "decision", "settled", "handoff", "taken", "hand_back", "end"];
const REMEMBERED_THREADS = 200;

/** It sends `change`, and `news` with the event when something is said. */
export class Chats extends EventTarget {
  list = null;
  hasMore = false;
  error = null;
  /** Whether the open conversation is on the screen. */
  isInSight = () => false;
  #pages = 1;
  #open = new Map();
  #signal;
  /** Only ids and times outlast the tab: when each thread was last read. */
  #lasting = new Saved(localStorage, session.me.user_id);
  saved = new Saved(sessionStorage, session.me.user_id);

  constructor(feed, signal) {
    super();
    this.feed = feed;
    this.#signal = signal;
    const report = (error) => {
      this.error = error;
      this.#changed();
    };
    this.refresh = loader(() => this.#read(), report, signal, 0.3);
    const remembered = this.saved.get("current");
    this.saved.names("outbox ").forEach((id) => this.#conversation(id));
    this.open(remembered);
    if (!remembered) this.#resume();
    feed.listen(signal, (event) => this.#hear(event));
    document.addEventListener("visibilitychange", () => this.#changed(), { signal });
  }

  /** A new tab begins where something waits or has happened. */
  async #resume() {
    const fresh = this.current;
    await this.refresh();
    const latest = this.list?.find((thread) => thread.status !== "idle" || this.isUnread(thread));
    const isUntouched =
      !fresh.outbox.length && !fresh.thread.messages.length && !this.saved.get(`draft ${fresh.id}`);
    if (latest && latest.thread_id !== fresh.id && this.current === fresh && isUntouched)
      this.open(latest.thread_id);
  }

  async #read() {
    const { records, hasMore } = await pages("v1/threads", {}, this.#pages);
    this.list = records;
    this.hasMore = hasMore;
  }

  showMore() {
    this.#pages += 1;
    return this.refresh();
  }

  #conversation(id, isNew = false) {
    const options = { saved: this.saved, signal: this.#signal, onChange: () => this.#changed(), isNew };
    if (!this.#open.has(id)) this.#open.set(id, new Conversation(id, options));
    return this.#open.get(id);
  }

  /** With no id, a new one. */
  open(id) {
    this.current = this.#conversation(id ?? newId(), !id);
    this.saved.set("current", this.current.id);
    if (id) this.current.refresh();
    this.refresh();
    this.#changed();
  }

  isUnread({ thread_id: id, updated_at: updated }) {
    return new Map(this.#lasting.get("read")).get(id) < updated;
  }

  get unreadCount() {
    const read = new Map(this.#lasting.get("read"));
    return (this.list ?? []).filter((thread) => read.get(thread.thread_id) < thread.updated_at).length;
  }

  /** Threads that this browser has not met count as read, and so does the one in sight. */
  noteWhatIsRead() {
    const read = new Map(this.#lasting.get("read"));
    const inSight = this.isInSight() && !document.hidden && this.current.id;
    const behind = (this.list ?? [])
      .slice(0, REMEMBERED_THREADS)
      .filter(
        ({ thread_id: id, updated_at: updated }) =>
          !read.has(id) || (id === inSight && read.get(id) < updated),
      );
    if (!behind.length) return;
    behind.forEach((thread) => read.set(thread.thread_id, thread.updated_at));
    const latestFirst = [...read].sort((one, other) => other[1] - one[1]);
    this.#lasting.set("read", latestFirst.slice(0, REMEMBERED_THREADS));
  }

  #changed() {
    if (this.#signal.aborted) return;
    this.noteWhatIsRead();
    this.dispatchEvent(new Event("change"));
  }

  #hear(event) {
    const isCurrent = event.thread_id === this.current.id;
    if (event.type === "ready" || CHANGES.includes(event.type)) {
      this.refresh();
      if (isCurrent || event.type === "ready") this.current.refresh();
    }
    if (SAID.includes(event.type) && !event.depth && event.text) {
      const detail = { ...event, isSeen: isCurrent && this.isInSight() };
      this.dispatchEvent(new CustomEvent("news", { detail }));
    }
    if (["ready", "offline"].includes(event.type)) this.#changed();
  }
}
