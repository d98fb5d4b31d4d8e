// With a server: pages on request, labels and uploads.
async function pageAt(query) {
  await save(); // or the page might lack the last label
  return make("template", { innerHTML: await (await ask(`page?${query}`)).text() }).content;
}

// A change is stored in the browser before it is sent, and stays there until the server has it.
// So it outlives a reload, a closed tab and a server that is down.
// A frame in which storage is blocked has no labelling either.
const outbox = {{ "localStorage" if labelling else "{}" }};
const unsent = () => Object.keys(outbox).filter((key) => key.startsWith("unsent ")).sort();
const banner = document.getElementById("unsaved");
const foreign = new Set(); // changes to a source that is not served here now
let changes = 0;
let retry;

function save() {
  if (!unsent().some((key) => !foreign.has(key))) return report();
  return navigator.locks.request("saving", async () => {
    try {
      for (let key; (key = unsent().find((key) => !foreign.has(key))); ) await send(key);
      report();
    } catch (error) {
      report(error);
    }
  });
}

async function send(key) {
  const { change, ...place } = JSON.parse(outbox[key]);
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(change) };
  try {
    const done = await (await ask(`save?${new URLSearchParams(place)}`, request)).text();
    outbox.removeItem(key);
    if (page.querySelector("#labeller form")?.dataset.token === place.token) page.querySelector("#done").textContent = page.querySelector("progress").value = done;
  } catch (error) {
    if (error.status !== 409) throw error;
    foreign.add(key);
  }
}

function report(error) {
  const status = page.querySelector(".labelling output");
  const refused = [...foreign].some((key) => outbox[key] && JSON.parse(outbox[key]).token === status?.form.dataset.token);
  const reason = error?.message ?? (refused ? "The server now shows another source." : "");
  if (status?.value) status.value = reason ? "Not saved" : "Saved";
  banner.hidden = !reason;
  banner.firstChild.textContent = `Not saved. ${reason} Your changes are kept in this browser.`;
  clearTimeout(retry);
  if (reason) retry = setTimeout(saveAgain, 3000);
}

function saveAgain() {
  foreign.clear();
  return save();
}

// Only a failure has a round and a type, as in labelling.py.
function apply(form, { field, value }) {
  const { elements } = form;
  elements[field].value = value;
  if (field === "note") elements.note.defaultValue = value;
  if (field === "passed" && value !== "fail") elements.flawed_round.value = elements.failure_type.value = "";
  if (["flawed_round", "failure_type"].includes(field) && value) elements.passed.value = "fail";
  if (field === "label") page.querySelector(".entries [aria-current] .audit")?.replaceChildren(value);
  for (const round of page.querySelectorAll("#labeller .round")) round.classList.toggle("flawed", round.dataset.number === elements.flawed_round?.value);
}

function prepare() {
  const form = page.querySelector(".labelling");
  if (!form) return;
  apply(form, { field: "note", value: form.elements.note.value });
  for (const { token, kind, change } of unsent().map((key) => JSON.parse(outbox[key]))) {
    if (token === form.dataset.token && kind === form.dataset.kind && change.pair === form.dataset.pair) apply(form, change);
  }
}

page.addEventListener("input", ({ target }) => {
  const { form } = target;
  if (!form?.matches(".labelling") || page.ariaBusy) return;
  const { pair, ...place } = form.dataset;
  const change = { pair, field: target.name, value: target.value, was: target.name === "note" ? target.defaultValue : "" };
  outbox[`unsent ${Date.now()} ${`${++changes}`.padStart(9, "0")} ${Math.random()}`] = JSON.stringify({ ...place, change });
  apply(form, change);
  if (target.type !== "text" && !target.matches(":focus-visible")) target.blur(); // or scrolling by arrow would relabel
  form.querySelector("output").value = "Saving…";
  save();
});
banner.querySelector("button").addEventListener("click", saveAgain);

let uploads = 0;

async function place(form) {
  const mine = ++uploads;
  const result = page.querySelector("#result");
  const sent = new FormData(form);
  const size = form.elements.answers.files.length && sent.getAll("answers").reduce((sum, file) => sum + file.size, 1);
  if (!size) return result.replaceChildren();
  result.replaceChildren(make("p", { className: "notice", textContent: "Scoring…" }));
  try {
    if (size > form.dataset.megabytes << 20) throw new Error(`An upload holds at most ${form.dataset.megabytes} MB.`);
    const html = await (await ask(form.getAttribute("action"), { method: "POST", body: sent })).text();
    if (mine === uploads) result.innerHTML = html;
    sortBoards();
  } catch (error) {
    if (mine === uploads) result.replaceChildren(trouble(error.message));
  }
}

page.addEventListener("change", ({ target }) => target.form?.matches("#upload") && place(target.form));
page.addEventListener("click", (event) => {
  const { target } = event;
  if (target.name === "answers") target.value = ""; // or a mended file of the same name would be no change
  if (target.id !== "requests") return;
  const { model } = page.querySelector("#upload").elements;
  if (!model.reportValidity()) return event.preventDefault();
  const query = new URLSearchParams(target.search);
  query.set("model", model.value);
  target.search = query;
});
