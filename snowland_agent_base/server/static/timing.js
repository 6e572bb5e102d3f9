// Waiting, repeating, and not doing the same work twice at once.

/** It ends early if `signal` aborts. */
export function pause(seconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      signal?.removeEventListener("abort", end);
      resolve();
    };
    signal?.addEventListener("abort", end);
    setTimeout(end, signal?.aborted ? 0 : seconds * 1000);
  });
}

/** Call `work` now, and again after each pause while the tab is in view, until `signal` aborts. */
export async function repeat(seconds, signal, work) {
  await work();
  for (;;) {
    await pause(seconds, signal);
    if (signal.aborted) return;
    if (!document.hidden) await work();
  }
}

/** Calls that come while `work` runs, or `rest` seconds after, share one more run. So none gets stale data. */
export function coalesced(work, rest = 0.1) {
  let free = Promise.resolve();
  let next = null;
  return () => {
    if (!next) {
      next = free.then(() => {
        next = null;
        return work();
      });
      free = next.catch(() => {}).then(() => pause(rest));
    }
    return next;
  };
}

/** A coalesced `load` that tells `report` of each error, or of null, and tries again after a passing one. */
export function loader(load, report, signal, rest) {
  let retry;
  const run = coalesced(async () => {
    clearTimeout(retry);
    if (signal.aborted) return false;
    try {
      await load();
    } catch (error) {
      if (error.status === undefined) throw error;
      if (error.isPassing || error.status === 500) retry = setTimeout(run, 2000);
      report(error);
      return false;
    }
    report(null);
    return true;
  }, rest);
  return run;
}
