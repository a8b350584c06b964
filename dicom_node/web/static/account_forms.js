// The forms of the Users and Account pages. They never reload the page, which would drop what is typed elsewhere.

/** Call `send` with the form's values, one submission at a time. A refusal stays in the form until the next. */
export function onSubmit(form, send) {
  const refusal = form.querySelector("[role=alert]");
  const refuse = (why) => Object.assign(refusal, { textContent: why && `${why[0].toUpperCase()}${why.slice(1)}.`, hidden: !why });
  form.addEventListener("reset", () => refuse(""));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    const again = form.querySelector("[data-repeats]");
    if (again && again.value !== form.elements[again.dataset.repeats].value) return refuse("the two passwords differ");
    form.ariaBusy = "true";
    try {
      await send(Object.fromEntries(new FormData(form)));
      form.reset();
    } catch (error) {
      refuse(error.message);
    } finally {
      form.ariaBusy = "false";
    }
  });
}
