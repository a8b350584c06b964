// Shared by every page: API calls, messages, forms, and the refresh of elements marked data-live.

const REFRESH_MS = 2000;
export const csrf = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]")?.content };
export const $ = (id) => document.getElementById(id);
export const capitalised = (text) => text && text[0].toUpperCase() + text.slice(1);
export const isPressed = (button) => button?.ariaPressed === "true";

let fading;
export function say(text, kind = "", lastsMs = 6000) {
  Object.assign($("message"), { textContent: capitalised(text), className: kind, hidden: !text });
  clearTimeout(fading);
  if (lastsMs) fading = setTimeout(() => say("", "", 0), lastsMs);
}

function noAnswer() {
  throw new Error("the node does not answer");
}

// An error has a `status` only if the node itself answered.
export async function api(method, path, body) {
  const headers = { ...csrf, "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(noAnswer);
  if (response.status === 401) location.reload();
  // A proxy answers in HTML for a node that is down.
  const answer = response.status === 204 ? null : await response.json().catch(noAnswer);
  if (!response.ok) throw Object.assign(new Error(answer.detail), { status: response.status });
  return answer;
}

// What a page keeps in the browser is for one login only.
export const login = csrf["X-CSRF-Token"];
if (location.pathname.startsWith("/login")) sessionStorage.clear();

// Where the page's content comes from. That is not its address if the search names a patient.
export const source = () => (history.state && history.state.login === login ? history.state.source : location.href);

let outdated = false;
// Returns the page as the node now gives it, or nothing.
export async function refresh() {
  const asked = source();
  const response = await fetch(asked).catch(() => null);
  const html = await response?.text().catch(() => null);
  if (asked !== source()) return;
  if (response?.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(html ?? "", "text/html");
  if (!html || !response.ok) {
    outdated = true;
    const why = fresh.getElementById("error")?.textContent ?? "The node does not answer.";
    return say(`${why} This page is out of date.`, "bad", 0);
  }
  if (outdated) say("");
  outdated = false;
  for (const part of document.querySelectorAll("[data-live], [data-found]")) update(part, fresh.getElementById(part.id));
  return fresh;
}

function update(part, next) {
  if (!next) return;
  for (const details of next.querySelectorAll("details[id]")) details.open = ($(details.id) ?? details).open;
  if (!next.isEqualNode(part)) part.replaceWith(next);
}

async function keepCurrent() {
  if (!document.hidden) await refresh().catch(() => {});
  setTimeout(keepCurrent, REFRESH_MS);
}
if (document.querySelector("[data-live]")) setTimeout(keepCurrent, REFRESH_MS);

// A form with data-api calls the API in place of being sent. Then it goes to data-leave, or says data-done;
// with neither, the page is loaded again.
const sending = new WeakSet();
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  try {
    await api(...form.dataset.api.split(" "), Object.fromEntries(new FormData(form)));
    const { leave, done } = form.dataset;
    if (leave) return location.replace(leave);
    if (!done) return location.reload();
    say(done, "good");
    await refresh();
  } catch (error) {
    say(error.message, "bad");
  }
  sending.delete(form);
});
