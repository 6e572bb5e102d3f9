// The tab's one event stream. An event only says what to read again, so a missed one loses nothing.

import { events } from "./api.js";
import { pause } from "./timing.js";

const HIDDEN_LISTEN_SECONDS = 3;
const HIDDEN_REST_SECONDS = 20;

export class Feed extends EventTarget {
  isOffline = false;
  #cursor = "";

  constructor(signal) {
    super();
    this.#follow(signal);
  }

  /** `listener` also gets `ready` after each reconnection, and `offline`. */
  listen(signal, listener) {
    this.addEventListener("event", ({ detail }) => listener(detail), { signal });
  }

  /** Call `refresh` now, and whenever this queue may have changed. */
  watch(queue, signal, refresh) {
    this.listen(signal, (event) => (event.queue === queue || event.type === "ready") && refresh());
    refresh();
  }

  #tell(event) {
    this.isOffline = event.type === "offline";
    this.dispatchEvent(new CustomEvent("event", { detail: event }));
  }

  async #follow(closed) {
    let misses = 0;
    while (!closed.aborted) {
      const change = new AbortController();
      const signal = AbortSignal.any([closed, change.signal]);
      document.addEventListener("visibilitychange", () => change.abort(), { signal });
      for (const name of ["online", "offline"]) addEventListener(name, () => change.abort(), { signal });
      // A browser has six connections to a host for all its tabs, so a hidden tab only looks in now and then.
      const glance = document.hidden ? AbortSignal.timeout(HIDDEN_LISTEN_SECONDS * 1000) : signal;
      const options = {
        signal: AbortSignal.any([signal, glance]),
        headers: { "Last-Event-ID": this.#cursor },
      };
      misses += 1;
      try {
        for await (const event of events("v1/events", options)) {
          misses = 0;
          this.#cursor = event.number;
          this.#tell(event);
        }
      } catch {
        if (misses > 0 && !signal.aborted) this.#tell({ type: "offline" });
      }
      await pause(document.hidden ? HIDDEN_REST_SECONDS : Math.min(0.3 + misses, 5), signal);
      change.abort();
    }
  }
}
