// The service's routes. They are found from this file's own address, so any prefix and any page will do.

const BASE = new URL("..", import.meta.url);
const READ_SECONDS = 30;
const WRITE_SECONDS = 180;

export class ApiError extends Error {
  constructor(status, { code, message, request_id: requestId }) {
    super(message);
    Object.assign(this, { status, code, requestId });
  }

  /** Whether the same request may well succeed in a moment. */
  get isPassing() {
    return this.status === 0 || this.status === 429 || this.status > 500;
  }
}

export const offline = () => new ApiError(0, { code: "offline", message: "The service cannot be reached." });

/** The console and the widget each say here where the token comes from. `me` is the answer of /v1/me. */
export const session = { me: null, token: () => null, onExpired() {} };

/** JavaScript would round a 19-digit order number, and an edit would then pay another order. */
export function parse(text) {
  return JSON.parse(text, (_, value, { source } = {}) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && source ? JSON.rawJSON(source) : value,
  );
}

/** route`v1/threads/${id}` keeps each value within its own segment. */
export const route = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function withQuery(path, query) {
  return `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
}

async function send(path, { body, headers = {}, signal }) {
  const token = await session.token();
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(new URL(path, BASE), {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    credentials: token ? "same-origin" : "include",
    headers,
    signal,
  });
  if (response.ok) return response;
  if (response.status === 401 && token === (await session.token())) session.onExpired();
  const answer = await response.json().catch(() => ({}));
  const code = response.status === 413 ? "too_large" : "offline";
  throw new ApiError(response.status, answer.error ?? { code, message: response.statusText });
}

async function request(path, body, read, seconds = body ? WRITE_SECONDS : READ_SECONDS) {
  try {
    return await read(await send(path, { body, signal: AbortSignal.timeout(seconds * 1000) }));
  } catch (error) {
    throw error instanceof ApiError ? error : offline();
  }
}

/** A GET, or with a body a POST. */
export const call = (path, body) => request(path, body, async (response) => parse(await response.text()));

export const download = (path) => request(path, undefined, (response) => response.blob(), WRITE_SECONDS);

/** The first `count` pages of a list, and whether more follow. */
export async function pages(path, query, count = 1) {
  const records = [];
  let after = null;
  do {
    await request(withQuery(path, { limit: 50, ...query, after }), undefined, async (response) => {
      records.push(...parse(await response.text()));
      const next = /\?(.*)>/.exec(response.headers.get("Link") ?? "");
      after = next && new URLSearchParams(next[1]).get("after");
    });
  } while (after && --count);
  return { records, hasMore: Boolean(after) };
}

/** The events of a stream, each with its `number`. EventSource cannot send a token, hence this. */
export async function* events(path, { signal, onOpen, ...options }) {
  const connection = new AbortController();
  const cut = () => connection.abort();
  let watchdog;
  // A connection can die without closing. Only the missing heartbeats tell of that.
  const allow = (seconds) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(cut, seconds * 1000);
  };
  const silence = 2 * session.me.heartbeat_seconds + 2;
  try {
    allow(options.body?.attachments?.length ? WRITE_SECONDS : silence);
    const response = await send(path, { ...options, signal: AbortSignal.any([signal, connection.signal]) });
    onOpen?.(response.headers);
    if (response.status === 204) return;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (;;) {
      allow(silence);
      const { value, done } = await reader.read();
      if (done) return;
      const frames = (rest + value).split("\n\n");
      rest = frames.pop();
      for (const frame of frames) {
        const parts = /^id: (\d+)\nevent: .*\ndata: (.*)$/.exec(frame);
        if (parts) yield { ...parse(parts[2]), number: parts[1] };
      }
    }
  } catch (error) {
    throw error instanceof ApiError ? error : offline();
  } finally {
    clearTimeout(watchdog);
    cut();
  }
}

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
