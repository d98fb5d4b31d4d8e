// Every control changes the URL, and the page is drawn from the URL alone.
// `pageAt` and `prepare` come from served.js or static.js.
const page = document.getElementById("page");
const make = (tag, settings) => Object.assign(document.createElement(tag), settings);
let latest = 0;
let plotly;
let typing = false; // one search is one step in the history, however many letters it has

async function ask(address, settings) {
  const answer = await fetch(address, settings).catch(() => null);
  if (answer?.ok) return answer;
  const reason = answer?.status === 400 ? await answer.text() : `The server ${answer ? `answered ${answer.status}` : "did not answer"}.`;
  throw Object.assign(new Error(reason), { status: answer?.status });
}

function trouble(message, retry) {
  const box = make("p", { className: "trouble", role: "alert", textContent: `${message} ` });
  if (retry) box.append(make("button", { className: "button", textContent: "Retry", onclick: retry }));
  return box;
}

// The sort and the Hub's theme are in no link, and stay through every move.
function go(link, replace = false) {
  const query = new URLSearchParams(link);
  for (const name of ["sort", "__theme"]) if (state().has(name)) query.set(name, state().get(name));
  remember(query, replace || `${query}` === `${state()}`);
  return show();
}

async function show() {
  const mine = ++latest;
  page.ariaBusy = true;
  if (typing) await new Promise((resume) => setTimeout(resume, 120));
  if (mine !== latest) return;
  const content = await pageAt(state()).catch((error) => trouble(`This page could not be loaded. ${error.message}`, show));
  if (mine !== latest) return;
  const before = page.querySelector("[data-open]")?.dataset.open;
  const listed = page.querySelector(".entries")?.scrollTop ?? 0;
  swap(content);
  const open = page.querySelector("[data-open]");
  // A reload must find this item, though a label may since have changed which one comes first.
  if (open?.dataset.open && !state().has("pair")) remember(stateWith("pair", open.dataset.open), true);
  if (before && open && before !== open.dataset.open && open.getBoundingClientRect().top < 0) open.scrollIntoView();
  reveal(listed);
  sortBoards();
  prepare();
  draw();
  for (const gap of page.querySelectorAll("[data-later]")) complete(gap);
  page.ariaBusy = null;
  replayKeys();
}

// The control in use keeps the focus, and a search box what has been typed meanwhile.
function swap(content) {
  const active = document.activeElement;
  const again = active.closest(".filters") ? `.filters [name="${active.name}"]` : active.id && `#${active.id}`;
  const tab = page.querySelector("nav [aria-current]")?.id;
  page.replaceChildren(content);
  const successor = again && page.querySelector(again);
  if (successor?.type === "search" && typing && tab === page.querySelector("nav [aria-current]").id) {
    successor.replaceWith(active);
    active.focus({ preventScroll: true });
  } else if (successor) successor.focus({ preventScroll: true });
  const own = page.querySelector("#own-window");
  const point = () => (own.href = location.href); // the sort changes it without a new page
  if (own) Object.assign(own, { hidden: parent === window, href: "", onpointerdown: point, onfocus: point });
}

// The open item in its list, and the answers of the judges that the list is about.
function reveal(scrolled) {
  const current = page.querySelector(".entries [aria-current]");
  if (current) {
    const list = current.parentElement;
    list.scrollTop = Math.min(current.offsetTop, Math.max(scrolled, current.offsetTop + current.offsetHeight - list.clientHeight));
  }
  const named = [...page.querySelectorAll("#finding :is([name=judge], [name=other])")].filter((menu) => menu.offsetParent).map((menu) => menu.value);
  const answers = [...page.querySelectorAll("#diagnoses .match")].filter((match) => named.includes(match.dataset.judge));
  if (answers.length) page.querySelector("#pair .title").after(...answers.map((match) => match.cloneNode(true)));
}

function draw() {
  const charts = page.querySelectorAll(".chart");
  if (!charts.length) return;
  plotly ??= new Promise((loaded) => {
    const load = () => {
      document.getElementById("no-charts")?.remove();
      document.head.append(make("script", { src: "plotly.js", onload: loaded, onerror: fail }));
    };
    const fail = () => page.before(Object.assign(trouble("The charts could not be loaded.", load), { id: "no-charts" }));
    load();
  });
  drawCharts(page, plotly, (link) => go(link).then(() => scrollTo(0, 0)));
}

async function complete(gap) {
  try {
    const html = await (await ask(gap.dataset.later)).text();
    if (gap.isConnected) gap.outerHTML = html;
    draw();
  } catch (error) {
    gap.replaceWith(trouble(`The rest of this tab could not be loaded. ${error.message}`, show));
  }
}

function unfold(number) {
  const rounds = page.querySelectorAll(`.round[data-number="${number}"]`);
  for (const round of rounds) round.open = true;
  (page.querySelector(`.round.flawed[data-number="${number}"]`) ?? rounds[0])?.scrollIntoView();
}

page.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"]');
  const button = event.target.closest("button");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    const leavesTab = !link.closest("nav, [data-open]");
    go(link.search).then(() => leavesTab && scrollTo(0, 0));
  } else if (button?.dataset.round) unfold(button.dataset.round);
  else if (button?.dataset.goto) page.querySelector(button.dataset.goto).scrollIntoView();
  else if (button?.matches(".unfold")) {
    const folded = page.querySelector("#pair .sides details:not([open])");
    for (const part of page.querySelectorAll(`#pair .sides details${folded ? "" : ".message"}`)) part.open = Boolean(folded);
  }
});

function filter({ target: { name, value, form }, isComposing }) {
  if (!form?.matches(".filters") || isComposing) return;
  let query = stateWith(name, value);
  const tab = page.querySelector("nav [aria-current]")?.id.slice("tab-".length);
  if (name === "release") query = new URLSearchParams({ release: value });
  if (tab && (name !== "release" || state().has("tab"))) query.set("tab", tab);
  if (!["criterion", "method"].includes(name)) query.delete("pair");
  const replace = typing && name === "search";
  typing = name === "search";
  go(query, replace);
}

page.addEventListener("input", filter);
page.addEventListener("compositionend", filter);
page.addEventListener("submit", (event) => event.preventDefault());
page.addEventListener("click", ({ target }) => (typing &&= target.type === "search"));
addEventListener("popstate", () => {
  typing = false;
  tellParent();
  show();
});
if (["light", "dark"].includes(state().get("__theme"))) document.documentElement.style.colorScheme = state().get("__theme");
