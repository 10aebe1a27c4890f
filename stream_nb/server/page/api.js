// The server's API, with the token if it has one.

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Fails after `seconds`: a server that hangs keeps its connections open. */
export async function ask(path, { body, seconds = 120 } = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: token ? { authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(1000 * seconds),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}

export const askValues = (field) => ask(`model/values?${new URLSearchParams({ field })}`);
