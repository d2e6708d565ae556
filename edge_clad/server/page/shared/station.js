// Requests to the station.

import { NO_ANSWER, sentence } from "./words.js";

const READ_TIMEOUT_MS = 30_000;

export const storedToken = () => sessionStorage.getItem("token");

// Gives the answer's JSON, or else a Blob. A failure has the HTTP `status`, which is 0 if nothing answered.
export async function call(method, path, options = {}) {
  const { query = {}, json, body, token = storedToken(), timeoutMs, signal, onUpload } = options;
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  // Unlike fetch, XMLHttpRequest tells how far an upload has come.
  const request = new XMLHttpRequest();
  request.open(method, `${path}?${new URLSearchParams(given)}`);
  request.responseType = "blob";
  request.timeout = timeoutMs ?? (method === "GET" ? READ_TIMEOUT_MS : 0);
  if (token) request.setRequestHeader("Authorization", `Bearer ${token}`);
  if (json) request.setRequestHeader("Content-Type", "application/json");
  if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
  signal?.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(json ? JSON.stringify(json) : body);
  });

  const { status, response } = request;
  const answer = response?.type === "application/json" ? JSON.parse(await response.text()) : response;
  // An inspection that failed has status 422, and is still a result.
  if ((status >= 200 && status < 300) || status === 422) return answer;
  // A late answer to an earlier token says nothing about the present one.
  if (status === 401 && token === storedToken()) dispatchEvent(new Event("locked"));
  const cause = answer?.error ?? (status ? `The station could not do that (error ${status}).` : NO_ANSWER);
  throw Object.assign(new Error(sentence(cause)), { status });
}

export const get = (path, query) => call("GET", path, { query });

export function nullIfMissing(error) {
  if (error.status !== 404) throw error;
  return null;
}

// A trial is not counted, drives no output, and reaches no other screen.
export const tryPhoto = (photo, task) =>
  call("POST", "inspect", { query: { task, trial: true, overlay: true }, body: photo });
