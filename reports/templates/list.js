// The list of results, worst first.

const PAGE_ROWS = 100;

function resultsView(state, earlier) {
  const order = Object.keys(data.statuses);
  const rank = data.columns.status.values.map((status) => order.indexOf(status));
  const rows = applySwitches(select(state), state).sort(
    (a, b) => rank[code("status", a)] - rank[code("status", b)] || data.cause[a] - data.cause[b]);
  const body = html("tbody");
  const more = html("button", { type: "button" }, "Show more");
  const extend = (count) => {
    const added = rows.slice(body.rows.length, body.rows.length + count).map(listRow);
    body.append(...added);
    more.hidden = body.rows.length === rows.length;
    return added[0];
  };
  more.addEventListener("click", () => extend(PAGE_ROWS).querySelector("a").focus());
  extend(earlier?.rows || PAGE_ROWS);
  const cell = state.subject && state.target && aboutCell(state);
  return [
    html("div", { class: "chips" }, html("b", { role: "status" }, counted(rows.length, "result")), chips(state)),
    cell && !rows.length && html("p", { class: "notice void" }, `${state.subject} on ${state.target}: ${cell.absence}.`),
    cell && defectList(cell.untried, "Listed for this operator and target, and not exercised by this run:"),
    matchingDefects(state),
    rows.length > 0 && html("div", { class: "card" }, html("table", { class: "list" }, body)),
    more,
  ];
}

function matchingDefects(state) {
  const words = searchWords(state);
  const ids = Object.keys(words.length ? data.defects : {}).filter((id) => {
    const { backend, summary } = data.defects[id];
    return backend === (state.backend ?? backend) && words.every((word) => `${id} ${summary}`.toLowerCase().includes(word));
  });
  return ids.length > 0 && html("details", ids.length <= 5 ? { open: "" } : {},
    html("summary", {}, `${counted(ids.length, "known defect")} with these words`), defectList(ids));
}

// The filters that have no control of their own, each as a link that removes it.
function chips(state) {
  const labels = { ...state, cause: data.causes[state.cause]?.title ?? state.cause };
  return ["subject", "target", "route", "cause"].filter((name) => state[name]).map((name) =>
    html("a", { class: "tag void", href: address({ ...state, [name]: "" }), title: "Remove this filter" },
      `${name}: ${labels[name]} ×`));
}

function listRow(row) {
  const hardware = field("place", row)[2];
  return html("tr", {},
    html("td", {}, statusTag(field("status", row))),
    html("td", { class: "wrap" },
      html("a", { href: resultAddress(row) }, html("code", {}, data.id[row])),
      hardware && html("span", { class: "muted small" }, ` ${hardware}`),
      marks(row),
      field("blamed", row) && html("div", { class: "small" }, `This target is right. ${field("blamed", row)} is wrong.`),
      html("div", { class: "small muted" }, field("message", row).trim().split("\n")[0].slice(0, 300))));
}
