// The Audit page's search and pages. They stay out of the address, and so of the history, as they name patients.
import { $, say } from "./console.js";

const form = $("audit-search");
let wanted;

async function show(query) {
  wanted = query;
  const response = await fetch(`/audit${query}`).catch(() => null);
  const html = await response?.text().catch(() => null);
  if (query !== wanted) return;
  if (response?.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(html ?? "", "text/html");
  if (!fresh.getElementById("entries")) return say(fresh.getElementById("error")?.textContent ?? "The node does not answer.", "bad");
  $("entries").replaceWith(fresh.getElementById("entries"));
  for (const field of form.querySelectorAll("[name]")) field.value = fresh.getElementById(form.id).elements[field.name].value;
  scrollTo(0, 0);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  show(`?${new URLSearchParams(new FormData(form))}`);
});

document.addEventListener("click", (event) => {
  if (!event.target.matches("#entries a[href^='?']")) return;
  event.preventDefault();
  show(event.target.search);
});
