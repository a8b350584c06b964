// The banners that say what has not been saved. They stay until that is over, or until the reader dismisses them.
import { $, capitalised } from "../console.js";

export function showNotices(saving) {
  const waiting = saving.pending.map((step) => step.what).join("; ");
  Object.assign($("offline"), {
    hidden: !saving.isOffline,
    textContent: `The node does not answer. Not saved yet: ${waiting}. Keep this page open: it tries again.`,
  });
  const item = ({ lost, why }) => Object.assign(document.createElement("li"), { textContent: `Not saved: ${lost.join("; ")}. ${capitalised(why)}.` });
  $("unsaved").hidden = !saving.refusals.length;
  $("unsaved").querySelector("ul").replaceChildren(...saving.refusals.map(item));
  Object.assign($("unsaved").querySelector("button"), {
    textContent: saving.isOutdated ? "Open the new result" : "Dismiss",
    onclick() {
      if (saving.isOutdated) return location.reload();
      saving.refusals = [];
      showNotices(saving);
    },
  });
}
