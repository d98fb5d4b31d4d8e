// A key works the control whose `data-key` it is. While the next item loads, keys and clicks wait
// for it, so that no label can go to the item that was just left.
const ARROWS = { ArrowRight: "j", ArrowLeft: "k" };
const waiting = [];
let digits = "";

function replayKeys() {
  while (waiting.length && !page.ariaBusy) waiting.shift()();
}

function press(key) {
  const note = document.activeElement.closest('.labelling [name="note"]');
  const round = page.querySelector('[name="flawed_round"]');
  const typed = digits;
  digits = "";
  if (note) {
    if (key === "Enter" || key === "Escape") note.blur();
    else if (key === "Backspace") document.execCommand("delete");
    else if (key.length === 1) document.execCommand("insertText", false, key);
  } else if (round && /^\d$/.test(key)) {
    // 1 and then 2 is round 12, where there is one.
    const number = [typed + key, key].map(Number).find((number) => number < round.length);
    if (number === undefined) return true;
    round.selectedIndex = number;
    digits = `${number || ""}`;
    round.dispatchEvent(new Event("input", { bubbles: true }));
  } else {
    const control = [...page.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === (ARROWS[key] ?? key.toLowerCase()));
    if (!control) return false;
    work(control);
  }
  return true;
}

function work(control) {
  if (control?.type !== "text") return control?.click();
  control.focus();
  control.setSelectionRange(control.value.length, control.value.length);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target.closest(".filters, #upload")) return;
  if (page.ariaBusy) {
    if (key.length > 1 && !["Enter", "Escape", "Backspace"].includes(key) && !ARROWS[key]) return;
    waiting.push(() => press(key));
  } else if (target.name === "note" ? key !== "Enter" && key !== "Escape" : ARROWS[key] && target.matches("select")) return;
  else if (!press(key)) return;
  event.preventDefault();
});

page.addEventListener("click", (event) => {
  const control = event.target.closest(".labelling label")?.control;
  if (event.isTrusted) digits = "";
  if (!page.ariaBusy || !control) return;
  event.preventDefault();
  control.blur();
  const same = ({ name, value, type }) => name === control.name && (type !== "radio" || value === control.value);
  waiting.push(() => work([...page.querySelectorAll(".labelling input")].find(same)));
}, true);
