// Sends requests to the server, whose answers are those of kprofctl's commands.

import { remember, setting } from "./state.js";

const TOKEN_KEY = "kprof-token";

let token = "";
let requests = new AbortController();

export class Refusal extends Error {
  /** @param {string} message @param {number} status 0 if there was no answer */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Sets the token, and saves it for other tabs if the browser allows. @param {string | null} given */
export function useToken(given) {
  token = given?.replace(/[^!-~]/g, "") ?? token;
  try {
    if (given) localStorage.setItem(TOKEN_KEY, token);
    token = localStorage.getItem(TOKEN_KEY) ?? token;
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

/** Aborts the last view's requests, and takes the token out of the address, which people share. */
export function startOver() {
  requests.abort();
  requests = new AbortController();
  useToken(setting("token"));
  if (setting("token") !== null) remember({ token: null });
  return requests.signal;
}

/** Returns a signal that is aborted when the view that is being drawn gives way to another. */
export const viewSignal = () => requests.signal;

/**
 * @template Body
 * @param {string} command @param {Pair[]} parameters @param {AbortSignal} signal
 * @param {(response: Response) => Promise<Body>} read
 */
async function request(command, parameters, signal, read) {
  const headers = { Authorization: `Bearer ${token}` };
  const url = `api/${command}?${new URLSearchParams(parameters)}`;
  const response = await fetch(url, { headers, signal }).catch(() => null);
  const body = response?.ok ? await read(response).catch(() => null) : null;
  const refusal = response?.ok ? null : await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (!response) throw new Refusal("kprofctl web does not answer: is it still running?", 0);
  if (body) return body;
  throw new Refusal(
    refusal?.error ?? `the answer is incomplete (HTTP ${response.status})`,
    response.status,
  );
}

/**
 * @template {keyof Answers} Command
 * @param {Command} command
 * @param {Pair[]} filters
 * @param {Record<string, string>} flags
 * @returns {Promise<Answers[Command]>}
 */
export function ask(command, filters, flags = {}, signal = requests.signal) {
  return request(command, [...filters, ...Object.entries(flags)], signal, (reply) => reply.json());
}

/** Returns the records as a gzipped trace for Perfetto. @param {Pair[]} filters */
export const exported = (filters) =>
  request("export", filters, requests.signal, (reply) => reply.blob());
