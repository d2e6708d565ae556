// Talking to the station, and building elements. Text only ever goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function call(method, path, query = {}, body = undefined) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (typeof body === "string") headers["Content-Type"] = "application/json";
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  const signal = body ? undefined : AbortSignal.timeout(method === "GET" && path === "results" ? 3000 : 30000);
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, { method, headers, body, signal });
  if (response.status === 401 && !$("login").open) $("login").showModal();
  const answer = await (response.headers.get("content-type")?.includes("json") ? response.json() : response.blob());
  // An inspection that failed is still a result, and poor health is still a report.
  if (response.ok || response.status === 422 || answer.problems) return answer;
  throw Object.assign(new Error(answer.error ?? `status ${response.status}`), { status: response.status });
}

export function notice(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

// Runs an operator's action, and shows what stopped it.
export function act(work) {
  return async (event) => {
    notice("message", "");
    try {
      await work(event);
    } catch (error) {
      notice("message", error.message);
    }
    dispatchEvent(new Event("changed"));
  };
}

export function takeFiles(input) {
  const files = [...input.files];
  input.value = "";
  return files;
}

// Leaves a list alone while it is right, so that an open menu stays open.
export function fillOptions(list, names, first = null) {
  const wanted = JSON.stringify([first, names]);
  if (list.dataset.filled === wanted) return;
  const chosen = list.value;
  list.dataset.filled = wanted;
  list.replaceChildren(...(first ? [new Option(first, "")] : []), ...names.map((name) => new Option(name, name)));
  if (names.includes(chosen)) list.value = chosen;
}
