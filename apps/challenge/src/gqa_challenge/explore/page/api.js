// Requests to the server. Each names the run that this page was opened on.

const NOTHING = {};

export const server = { run: "", replaced: false };

// Gives {value} or {error}. `lasting` marks an error that a second try would only repeat.
export async function request(route, query = {}, options = {}) {
  try {
    const response = await fetch(`api/${route}?${new URLSearchParams({ ...query, run: server.run })}`, options);
    if (response.status === 204) return { value: null };
    const isJson = response.headers.get("content-type") === "application/json";
    if (response.ok) return { value: await (isJson ? response.json() : response.blob()) };
    server.replaced ||= response.status === 409;
    if (isJson) return { error: (await response.json()).error, lasting: true };
    return { error: `The request failed with status ${response.status}. The server's terminal may say why.` };
  } catch {
    return { error: "The server does not answer. Check that gqa explore is running." };
  }
}

// Gives `want(query)`, whose result is {loading}, {value} or {error, retry}, or {} without a query.
// It is the same object until `changed` is called. A new query cancels the one before it.
export function resource(route, changed) {
  let key, state, controller;

  async function load(query) {
    const { signal } = (controller = new AbortController());
    state = { loading: true };
    const result = await request(route, query, { signal });
    if (signal.aborted) return;
    const retry = () => {
      load(query);
      changed();
    };
    state = result.error && !result.lasting ? { ...result, retry } : result;
    changed();
  }

  return (query) => {
    const wanted = JSON.stringify(query || null);
    if (wanted !== key) {
      key = wanted;
      controller?.abort();
      if (query) load(query);
      else state = NOTHING;
    }
    return state;
  };
}
