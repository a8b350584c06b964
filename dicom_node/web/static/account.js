// The Account page: one's own password, and tokens.

import { onSubmit } from "./account_forms.js";
import { $, api, refresh, say } from "./console.js";

if ($("password")) {
  onSubmit($("password"), async (values) => {
    await api("POST", "/api/password", values);
    location.assign("/login?changed=true");
  });
}

if ($("new-token")) {
  onSubmit($("new-token"), async (values) => {
    $("token").textContent = (await api("POST", "/api/tokens", values)).token;
    $("token").parentElement.hidden = false;
    refresh();
  });
}

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.revoke) return;
  target.disabled = true;
  await api("DELETE", `/api/tokens/${target.dataset.revoke}`).then(
    () => say(`revoked the token "${target.dataset.label}"`, "good"),
    (error) => say(error.message, "bad"),
  );
  refresh();
});
