// The worklist's search and pages. The words searched for stay out of the address, as they often name a patient.
import { $, login, refresh, source } from "./console.js";

const form = $("search");
const shownQuery = () => new URL(source(), location).searchParams;

function remember(query, how) {
  const given = [...query].filter(([, value]) => value);
  const address = (pairs) => (pairs.length ? `/?${new URLSearchParams(pairs)}` : "/");
  history[how]({ login, source: address(given) }, "", address(given.filter(([name]) => name !== "q")));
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
form.elements.q.oninput = ({ target }) => target.value || (shownQuery().has("q") && form.requestSubmit());
document.addEventListener("click", ({ target }) => {
  if (!target.dataset.offset) return;
  const query = shownQuery();
  query.set("offset", target.dataset.offset);
  go(query).then(() => scrollTo(0, 0));
});
window.onpopstate = show;

// After Back or a reload, the node has answered for the address, which lacks the words.
const lacksWords = shownQuery().has("q") && !new URLSearchParams(location.search).has("q");
remember(shownQuery(), "replaceState");
if (lacksWords) {
  $("jobs").ariaBusy = true;
  show();
}
