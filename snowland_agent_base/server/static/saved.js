// What the browser keeps for one user of one service.

const SERVICE = new URL("..", import.meta.url).href;

export class Saved {
  #storage;
  #prefix;

  constructor(storage, userId) {
    this.#storage = storage;
    this.#prefix = `snowland ${JSON.stringify([SERVICE, userId])} `;
  }

  get(name) {
    return JSON.parse(this.#storage.getItem(this.#prefix + name));
  }

  /** An empty value is removed. False if there was no room. */
  set(name, value) {
    this.#storage.removeItem(this.#prefix + name);
    if (!value || value.length === 0) return true;
    try {
      this.#storage.setItem(this.#prefix + name, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  }

  /** The rest of each name that begins so. */
  names(start = "") {
    const prefix = this.#prefix + start;
    const keys = Object.keys(this.#storage).filter((key) => key.startsWith(prefix));
    return keys.map((key) => key.slice(prefix.length));
  }

  clear() {
    this.names().forEach((name) => this.set(name, null));
  }
}
