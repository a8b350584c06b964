// The Users page. One user is changed at a time, and only the fields that were edited are sent.

import { onSubmit } from "./account_forms.js";
import { $, api, refresh, say } from "./console.js";

const FIELDS = ["full_name", "role", "enabled"];
const form = $("change-user");
let opened; // the user as the dialog first showed them

onSubmit($("add-user"), async (values) => {
  const user = await api("POST", "/api/users", values);
  say(`added ${user.name} as ${user.role}`, "good");
  refresh();
});

document.addEventListener("click", ({ target }) => {
  if (!target.dataset.user) return;
  opened = { ...target.dataset };
  const [ofHospital, isOwn] = ["hospital" in opened, "own" in opened];
  form.reset();
  for (const name of FIELDS) form.elements[name].value = opened[name];
  form.elements.full_name.disabled = ofHospital;
  form.elements.role.disabled = ofHospital || isOwn;
  form.elements.enabled.disabled = isOwn;
  $("reset").hidden = ofHospital || isOwn;
  $("of-hospital").hidden = !ofHospital;
  $("of-oneself").hidden = !isOwn;
  $("changing").textContent = `Change ${opened.user}`;
  $("dialog").showModal();
});

$("cancel").addEventListener("click", () => $("dialog").close());

onSubmit(form, async (values) => {
  const edited = Object.entries(values).filter(([name, value]) => value !== (opened[name] ?? ""));
  if (!edited.length) throw new Error("nothing has been changed");
  const user = await api("PATCH", `/api/users/${opened.user}`, Object.fromEntries(edited));
  const words = {
    full_name: "new full name",
    role: `now ${user.role}`,
    enabled: user.enabled ? "enabled" : "disabled, sessions and tokens ended",
    password: "new password, sessions and tokens ended",
  };
  $("dialog").close();
  say(`saved ${user.name}: ${edited.map(([name]) => words[name]).join("; ")}`, "good");
  refresh();
});
