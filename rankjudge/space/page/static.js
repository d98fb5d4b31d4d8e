// Without a server: the pages that static.py wrote, and the explorer's filters.
// The ways to pick items by a judge's answer are those of outcomes.py.
const OUTCOMES = {
  wrong: ["credit", (own) => own < 1],
  miss: ["miss", (own) => own > 0],
  false_alarm: ["false_alarm", (own) => own > 0],
  flagged: ["flagged", (own) => own > 0],
  differs: ["said", (one, other) => Math.abs(one - other) > 0],
  only: ["credit", (one, other) => one > other],
};
const files = new Map();

async function file(name) {
  if (!files.has(name)) files.set(name, await (await ask(`releases/${name}.json`)).json());
  return files.get(name);
}

async function pageAt(query) {
  const place = (values, name) => Math.max(values.indexOf(query.get(name)), 0);
  const number = place(SITE.releases.map(({ name }) => name), "release");
  const [domain, criterion] = [place(SITE.releases[number].domains, "domain"), place(SITE.releases[number].criteria, "criterion")];
  const { tabs, judges } = await file(`${number}/pages-${domain}-${criterion}`);
  const tab = query.get("tab") ?? (query.has("pair") && "pairs");
  const html = (tab === "judges" && new Map(judges).get(query.get("judge"))) || (new Map(tabs).get(tab) ?? tabs[0][1]);
  const { content } = make("template", { innerHTML: html });
  if (content.querySelector("#explorer")) await explore(content, query, number, await file(`${number}/outcomes-${criterion}`));
  return content;
}

async function explore(content, query, release, { ids, judges }) {
  const form = content.querySelector("#finding");
  for (const control of form.elements) {
    const value = query.get(control.name);
    if (value && (!control.options || [...control.options].some((option) => option.value === value))) control.value = value;
  }
  const { search, type, position, show, outcome, judge = judges[0]?.[0], other = judge } = Object.fromEntries(new FormData(form));
  const [figure, holds] = OUTCOMES[outcome] ?? [];
  const [records, at] = [new Map(judges), new Map(ids.map((id, index) => [id, index]))];
  const of = (name, id) => records.get(name)[figure]?.[at.get(id)] ?? NaN;
  const found = [...content.querySelectorAll(".entries a")].filter(
    ({ dataset, textContent }) =>
      (!type || dataset.type === type) &&
      (!position || dataset.position === position) &&
      (!show || dataset.show.split(" ").includes(show)) &&
      (!holds || holds(of(judge, dataset.pair), of(other, dataset.pair))) &&
      textContent.toLowerCase().includes(search.trim().toLowerCase()),
  );
  const open = query.get("pair") ?? found[0]?.dataset.pair ?? "";
  for (const entry of found) {
    entry.setAttribute("href", `?${new URLSearchParams({ ...Object.fromEntries(query), pair: entry.dataset.pair })}`);
    entry.ariaCurrent = entry.dataset.pair === open || null;
  }
  content.querySelector(".entries").replaceChildren(...found);
  content.querySelector(".pager span").textContent = `${found.length.toLocaleString("en")} found`;
  content.querySelector("#explorer").dataset.open = open;
  const index = found.findIndex((entry) => entry.ariaCurrent);
  for (const [key, entry] of [["k", found[index - 1]], ["j", found[index + 1]]]) {
    const step = content.querySelector(`.pager [data-key="${key}"]`);
    if (entry) step.setAttribute("href", entry.getAttribute("href"));
    else step.removeAttribute("href");
  }
  if (at.has(open)) content.querySelector("#detail").innerHTML = (await file(`${release}/items-${Math.floor(at.get(open) / SITE.size)}`))[at.get(open) % SITE.size];
  else if (!open) content.querySelector("#detail p").textContent = "Nothing passes these filters.";
}

function prepare() {}
