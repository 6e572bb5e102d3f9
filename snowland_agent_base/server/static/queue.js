// A list that staff work through: read in pages, kept fresh, and with one of its entries open beside it.

import { pages } from "./api.js";
import { button, fill, h, reconcile, reportIn } from "./dom.js";
import { loader } from "./timing.js";
import { t } from "./words.js";

/** `source()` gives `{path, query, nothing}`. `part(record)` gives a part for `reconcile`. */
export class PagedList {
  records = [];
  hasMore = false;
  #pages = 1;
  #edition = 0;
  #nothing = null;
  #part;

  constructor({ source, part, signal, onLoad }) {
    const alert = h("div");
    this.#part = part;
    this.rows = h("div.rows");
    this.element = h("div.paged", alert, this.rows);
    const load = async () => {
      const edition = this.#edition;
      const { path, query, nothing } = source();
      const found = await pages(path, query, this.#pages);
      if (edition !== this.#edition || signal.aborted) return;
      Object.assign(this, found);
      this.#nothing = nothing;
      this.draw();
      onLoad?.();
    };
    this.refresh = loader(load, reportIn(alert), signal, 0.4);
  }

  draw() {
    reconcile(this.rows, [
      ...this.records.map(this.#part),
      !this.records.length && this.#nothing && ["nothing", this.#edition, this.#nothing],
      this.hasMore && ["more", null, () => button("secondary.more", t("more"), () => this.showMore())],
    ]);
  }

  showMore() {
    this.#pages += 1;
    return this.refresh();
  }

  /** The filters have changed. */
  restart() {
    this.#pages = 1;
    this.#edition += 1;
    this.element.scrollTop = 0;
    return this.refresh();
  }
}

export function searchBox(label, onSearch) {
  const input = h("input", { type: "search", maxlength: 200, placeholder: label, "aria-label": label });
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => onSearch(input.value.trim()), 250);
  });
  return input;
}

function moveWithArrows(event) {
  const way = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!way) return;
  event.preventDefault();
  event.target[way]?.focus();
}

/**
 * `row(record)` gives a row's content, and `show(id, signal)` the open entry. After a decision it stays on that
 * entry, so that a second click cannot land on the next one.
 */
export class Workbench {
  id = null;
  #options;
  #shown = new AbortController();
  /** The ids that followed the open entry when it was last in the list. */
  #following = [];
  #pane = h("div");
  #next = button("secondary.next", t("next"), () => this.#openNext(), "more");
  #case = h("div.reader", { hidden: true });

  constructor(options) {
    const { filters, source, signal, idOf, row } = options;
    this.#options = options;
    const part = (record) => {
      const id = idOf(record);
      const attributes = { type: "button", "data-id": id, onclick: () => this.open(id) };
      return [`row ${id}`, record, () => h("button.row", attributes, row(record))];
    };
    this.list = new PagedList({ source, part, signal, onLoad: () => this.#loaded() });
    this.list.rows.addEventListener("keydown", moveWithArrows);
    const back = button("plain.back", t("back"), () => this.#back(), "back");
    fill(this.#case, h("div.steps", back, this.#next), this.#pane);
    this.element = h(
      "div.workbench",
      h("div.queue", h("div.filters", filters), this.list.element),
      this.#case,
    );
  }

  get #ids() {
    return this.list.records.map(this.#options.idOf);
  }

  #loaded() {
    if (this.id === null && this.#ids.length) this.#show(this.#ids[0]);
    this.#mark();
  }

  #mark() {
    const ids = this.#ids;
    if (ids.includes(this.id)) this.#following = ids.slice(ids.indexOf(this.id) + 1);
    for (const row of this.list.rows.querySelectorAll(".row"))
      row.setAttribute("aria-current", row.dataset.id === this.id);
    this.#next.disabled = !this.list.hasMore && ids.every((id) => id === this.id);
  }

  #show(id) {
    this.#shown.abort();
    this.#shown = new AbortController();
    this.id = id;
    this.#following = [];
    this.#case.hidden = id === null;
    fill(
      this.#pane,
      id !== null && this.#options.show(id, AbortSignal.any([this.#options.signal, this.#shown.signal])),
    );
    this.#case.scrollTop = 0;
    this.#mark();
  }

  #address(id) {
    history.replaceState(
      null,
      "",
      `#/${this.#options.name}${id === null ? "" : `/${encodeURIComponent(id)}`}`,
    );
  }

  open(id) {
    if (id !== this.id) this.#show(id);
    this.#address(id);
    this.element.classList.add("reading");
    this.#pane.tabIndex = -1;
    this.#pane.focus({ preventScroll: true });
  }

  async #openNext() {
    const following = () => {
      const listed = new Set(this.#ids);
      return this.#following.find((id) => listed.has(id));
    };
    if (following() === undefined && this.list.hasMore) await this.list.showMore();
    const id = following() ?? this.#ids.find((each) => each !== this.id);
    if (id === undefined) return;
    this.open(id);
    this.#currentRow()?.scrollIntoView({ block: "nearest" });
  }

  #currentRow() {
    return this.list.rows.querySelector('[aria-current="true"]');
  }

  #back() {
    this.element.classList.remove("reading");
    this.#address(null);
    (this.#currentRow() ?? this.element.querySelector("button")).focus();
  }

  /** The filters have changed. */
  restart() {
    this.#show(null);
    this.#address(null);
    this.element.classList.remove("reading");
    this.list.restart();
  }
}
