// The service's routes. Paths are relative, so the console works under any prefix.

export class ApiError extends Error {
  constructor(status, { code, message, request_id: requestId }) {
    super(message);
    Object.assign(this, { status, code, requestId });
  }
}

export const session = {
  get token() {
    return sessionStorage.getItem("snowland.token");
  },
  set token(token) {
    if (token) sessionStorage.setItem("snowland.token", token);
    else sessionStorage.removeItem("snowland.token");
  },
  onExpired() {},
};

/** JavaScript would round a 19-digit order number, and an edit would then pay another order. */
export function parse(text) {
  return JSON.parse(text, (_, value, { source } = {}) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && source ? JSON.rawJSON(source) : value,
  );
}

async function send(path, { body, headers = {}, signal }) {
  if (session.token) headers.Authorization = `Bearer ${session.token}`;
  if (body) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(`../${path}`, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers,
      signal,
    });
  } catch (error) {
    throw new ApiError(0, { code: "offline", message: error.message });
  }
  if (response.ok) return response;
  if (response.status === 401) session.onExpired();
  const answer = await response.json().catch(() => ({}));
  throw new ApiError(response.status, answer.error ?? { code: "offline", message: response.statusText });
}

/** A GET, or with a body a POST. */
export async function call(path, body) {
  return parse(await (await send(path, { body })).text());
}

/** The events of a stream, each with its `number`. EventSource cannot send a token, hence this. */
export async function* events(path, options) {
  const response = await send(path, options);
  if (response.status === 204) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const frames = (rest + value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const parts = /^id: (\d+)\nevent: .*\ndata: (.*)$/.exec(frame);
      if (parts) yield { ...parse(parts[2]), number: parts[1] };
    }
  }
}

export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join(
    "",
  );
