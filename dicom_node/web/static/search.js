// The search and the pages of the worklist and the audit trail, which fill the element marked data-found.
// Fields marked data-private stay out of the address, and so of the history, as they often name a patient.
import { $, login, refresh, source } from "./console.js";

const form = $("search");
const shownQuery = () => new URL(source(), location).searchParams;
const isPrivate = (name) => form.querySelector(`[data-private][name="${CSS.escape(name)}"]`);

function remember(query, how) {
  const given = [...query].filter(([, value]) => value);
  const address = (pairs) => location.pathname + (pairs.length ? `?${new URLSearchParams(pairs)}` : "");
  history[how]({ login, source: address(given) }, "", address(given.filter(([name]) => !isPrivate(name))));
}

// The fields show the search as the node understood it, such as a year with its century.
async function show() {
  const typed = [...form.elements].map((field) => field.value);
  const fresh = await refresh();
  [...form.elements].forEach((field, at) => {
    if (fresh && field.value === typed[at]) field.value = fresh.getElementById("search").elements[at].value;
  });
}

function go(query) {
  remember(query, "pushState");
  return show();
}

form.onsubmit = (event) => {
  event.preventDefault();
  go(new FormData(form));
};
form.onchange = ({ target }) => target.matches("select") && form.requestSubmit();
form.oninput = ({ target }) => {
  if (target.type === "search" && !target.value && shownQuery().has(target.name)) form.requestSubmit();
};
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-found] button[name]")) return;
  const query = shownQuery();
  query.set(target.name, target.value);
  go(query).then(() => scrollTo(0, 0));
});
window.onpopstate = show;

// After Back or a reload, the node has answered for the address, which lacks the private fields.
const inAddress = new URLSearchParams(location.search);
const lacksWords = [...shownQuery().keys()].some((name) => !inAddress.has(name));
remember(shownQuery(), "replaceState");
if (lacksWords) {
  document.querySelector("[data-found]").ariaBusy = true;
  show();
}
