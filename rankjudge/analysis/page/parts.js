// The URL's query is the page's whole state.
const state = () => new URLSearchParams(location.search);

function stateWith(name, value) {
  const query = state();
  if (value) query.set(name, value);
  else query.delete(name);
  return query;
}

function remember(query, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", `?${query}${location.hash}`);
  tellParent();
}

// The Hub shows a Space in a frame, and copies this message into its own address.
function tellParent() {
  if (parent !== window) parent.postMessage({ queryString: location.search, hash: location.hash }, "*");
}

// Draws the charts under `root` that are new. `follow` takes the link of a point that is clicked.
function drawCharts(root, loaded, follow) {
  const plots = [...root.querySelectorAll(".chart:not([style])")].map((plot) => {
    const chart = JSON.parse(plot.dataset.chart);
    plot.style.height = `${chart.layout.height}px`;
    plot.style.minWidth = `${chart.layout.meta?.min_width ?? 0}px`;
    return [plot, chart];
  });
  // A short chart beside a tall one grows into the room that its card has.
  const bottom = (node) => node.getBoundingClientRect().bottom;
  const spare = plots.map(([plot]) => bottom(plot.closest("article")) - bottom(plot) - 20);
  plots.forEach(([plot, { data, layout }], index) => {
    layout.height += Math.max(0, Math.min(spare[index], 0.75 * layout.height));
    plot.style.height = `${layout.height}px`;
    let drawn;
    new ResizeObserver(async () => {
      await loaded;
      await new Promise((resume) => setTimeout(resume, 20));
      if (!plot.offsetWidth || plot.offsetWidth === drawn) return;
      drawn = plot.offsetWidth;
      const fitted = { ...structuredClone(layout), width: drawn };
      if (layout.meta) {
        const upright = drawn < layout.meta.level_width;
        fitted.xaxis.tickangle = upright ? -90 : 0;
        fitted.margin.t += upright * (layout.meta.names + 8);
        plot.style.height = `${(fitted.height += upright * Math.max(layout.meta.names - 60, 0))}px`;
      }
      await Plotly.newPlot(plot, data, fitted, { displayModeBar: false });
      plot.on("plotly_click", ({ points: [{ customdata }] }) => customdata && follow?.(`${plot.dataset.explore}&${customdata}`));
    }).observe(plot);
  });
}

// `sort` is a column's heading, after a minus sign if the largest comes first.
function sortBoards() {
  const sort = state().get("sort") ?? "";
  const sign = sort.startsWith("-") ? -1 : 1;
  for (const table of document.querySelectorAll(".board")) {
    const headings = [...table.tHead.rows[0].cells];
    const chosen = headings.find((cell) => cell.textContent === sort.replace(/^-/, ""));
    for (const cell of headings) cell.ariaSort = cell !== chosen ? null : sign < 0 ? "descending" : "ascending";
    const rows = [...table.tBodies[0].rows].sort((a, b) => a.dataset.place - b.dataset.place);
    if (chosen) {
      const byName = chosen.classList.contains("text");
      const text = (row) => (byName ? row.querySelector(".name span") : row.cells[chosen.cellIndex]).textContent;
      const number = (row) => parseFloat(text(row).replace(/^under.*/, "0.001").replace(/[$,]/g, ""));
      const order = (a, b) => (byName ? text(a).localeCompare(text(b)) : number(a) - number(b));
      rows.sort((a, b) => !text(a) - !text(b) || order(a, b) * sign);
    }
    table.tBodies[0].append(...rows);
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".board th button")) {
    const { ariaSort, cellIndex } = target.parentElement;
    const rising = ariaSort ? ariaSort === "descending" : cellIndex < 2;
    remember(stateWith("sort", (rising ? "" : "-") + target.textContent));
    sortBoards();
  } else if (target.matches('[download="leaderboard.csv"]')) {
    const lines = [...target.closest("article").querySelectorAll("[data-csv]")].map((part) => part.dataset.csv);
    target.href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  }
});
