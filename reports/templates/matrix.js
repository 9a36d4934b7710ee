// The operator-by-target matrix.

const judged = (tally = {}) => ["pass", ...FAILING].reduce((sum, status) => sum + (tally[status] ?? 0), 0);

function matrixView(state) {
  const selected = select(state);
  // The switches choose the operators. Their other results stay, so that a failure is seen beside the passes.
  const wanted = new Set(applySwitches(selected, state).map((row) => code("subject", row)));
  const tallies = new Map([...wanted].map((subject) => [subject, []]));
  const used = new Set();
  for (const row of selected) {
    const cells = tallies.get(code("subject", row));
    for (const [place, status] of cells ? sides(row) : []) {
      used.add(place);
      const tally = (cells[place] ??= {});
      tally[status] = (tally[status] ?? 0) + 1;
    }
  }
  if (!wanted.size) return [html("p", { role: "status" }, "No result matches."), matchingDefects(state)];

  const subjects = data.columns.subject.values;
  const places = data.columns.place.values;
  const group = (place) => [places[place][0], places[place][2]].filter(Boolean).join(" on ");
  const columns = [...used].sort((a, b) => group(a).localeCompare(group(b), "en") || places[a][1].localeCompare(places[b][1], "en"));
  const edges = columns.map((place, i) => (i && group(columns[i - 1]) === group(place) ? {} : { class: "first" }));
  const { failures, differences, new: onlyNew, ...search } = state;
  const rows = [...wanted].sort((a, b) => subjects[a].localeCompare(subjects[b], "en")).map((subject) => {
    const most = Math.max(1, ...Array.from(tallies.get(subject), judged));
    return html("tr", {},
      html("th", { scope: "row" }, subjects[subject]),
      columns.map((place, i) => {
        const view = { ...search, view: "results", subject: subjects[subject], target: placeName(places[place]) };
        return html("td", edges[i], matrixCell(tallies.get(subject)[place], most, view));
      }));
  });
  const spans = new Map();
  for (const place of columns) spans.set(group(place), (spans.get(group(place)) ?? 0) + 1);
  const head = html("thead", {},
    html("tr", {}, html("th", { rowspan: 2, scope: "col", class: "corner" }, "Operator or model"),
      [...spans].map(([name, colspan]) => html("th", { colspan, scope: "colgroup", class: "first" }, html("span", {}, name)))),
    html("tr", {}, columns.map((place, i) =>
      html("th", { scope: "col", ...edges[i] }, html("span", {}, places[place][1].replace(`${places[place][0]}/`, ""))))));
  const table = html("table", { "aria-label": "Operators by target" }, head, html("tbody", {}, rows));
  table.querySelector("a").tabIndex = 0;
  table.addEventListener("keydown", moveInMatrix);
  return [
    html("div", { class: "card" }, table),
    html("p", { class: "legend" },
      html("b", { role: "status" }, `${counted(wanted.size, "subject")} on ${counted(columns.length, "target")}`),
      Object.entries(data.statuses).map(([status, [label, symbol]]) =>
        html("span", { class: `count ${status}` }, `${symbol} ${label}`)),
      html("span", { class: "count muted" }, "· not in this run"),
      html("span", { class: "count known" }, "? a listed defect was not exercised"),
      html("span", { class: "muted" },
        "A cell counts its worst status, out of the judged cases. Its bar sets those against the most in its row.")),
  ];
}

// What there is to say of one subject on one target, besides its results.
function aboutCell({ subject, target, ...filters }) {
  const [reason = "", untried = []] = data.cells.get(`${subject}\n${target}`) ?? [];
  const filtered = ["q", "suite", "dtype", "status"].some((name) => filters[name]);
  const absence = filtered ? "no result passes the filters" : "not in this run's profile or selection";
  return { untried, symbol: reason ? "∅" : "·", absence: reason ? `unsupported: ${reason}` : absence };
}

function matrixCell(tally, most, view) {
  const { untried, symbol, absence } = aboutCell(view);
  const present = Object.keys(data.statuses).filter((status) => tally?.[status]);
  const counts = present.map((status) => `${data.statuses[status][0]}: ${tally[status]}`).join(", ");
  const doubt = untried.length ? `. Not exercised: ${untried.join(", ")}` : "";
  const title = `${view.subject} on ${view.target}. ${counts || absence}${doubt}`;
  const [worst = "absent"] = present;
  const share = judged(tally) > tally?.[worst] ? `/${judged(tally)}` : "";
  const style = `--rests: ${(100 * judged(tally)) / most}%`;
  return html("a", { class: worst + (doubt && " untried"), href: address(view), title, style, tabindex: -1, "aria-label": title },
    tally ? `${data.statuses[worst][1]} ${tally[worst]}${share}` : symbol, doubt && " ?");
}

// The box fills the screen, and a cell that is scrolled to stays clear of the sticky headers.
function fitMatrix() {
  const box = document.querySelector("#matrix .card");
  if (!box) return;
  const corner = box.querySelector(".corner").getBoundingClientRect();
  const sizes = { above: box.getBoundingClientRect().top + scrollY, head: corner.height, names: corner.width };
  for (const [name, size] of Object.entries(sizes)) box.style.setProperty(`--${name}`, `${Math.ceil(size)}px`);
}

// The matrix is one stop for Tab, and the arrow keys move inside it.
function focusCell(link) {
  document.querySelector('#matrix td a[tabindex="0"]').tabIndex = -1;
  link.tabIndex = 0;
  link.focus({ preventScroll: true });
  link.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function moveInMatrix(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const cell = event.target.closest("td");
  if (!step || !cell || event.altKey || event.metaKey) return;
  event.preventDefault();
  const row = cell.closest("tbody").rows[cell.parentElement.sectionRowIndex + step[0]];
  const link = row?.cells[cell.cellIndex + step[1]]?.querySelector("a");
  if (link) focusCell(link);
}
