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

/**
 * @template {keyof Answers} Command
 * @param {Command} command
 * @param {Pair[]} filters
 * @param {Record<string, string>} flags
 * @returns {Promise<Answers[Command]>}
 */
export async function ask(command, filters, flags = {}) {
  const { signal } = requests;
  const query = new URLSearchParams([...filters, ...Object.entries(flags)]);
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`api/${command}?${query}`, { headers, signal }).catch(() => null);
  const body = await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (!response) throw new Refusal("kprofctl web does not answer: is it still running?", 0);
  if (response.ok && body) return body;
  throw new Refusal(
    body?.error ?? `the answer is incomplete (HTTP ${response.status})`,
    response.status,
  );
}
