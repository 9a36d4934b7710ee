// Shows the view that the address names, and keeps the filters in the address.

const VIEWS = new Map([
  ["overview", null], ["matrix", matrixView], ["results", resultsView], ["result", resultView], ["cause", causeView],
  ["defect", defectView], ["semantics", null], ["environment", null],
]);
const form = document.getElementById("filters");
const reportTitle = document.title;
// Where the reader was in each entry of the history, by the entry's key.
const positions = new Map(history.state?.positions);
let shownKey;

function position() {
  const box = document.querySelector("#matrix .card");
  return {
    top: scrollY, rows: document.querySelectorAll("#results tr").length, box: box && [box.scrollLeft, box.scrollTop],
    link: document.activeElement.closest("section a")?.hash,
  };
}

function restore({ top = 0, box, link } = {}) {
  const target = link && [...document.querySelectorAll("section:not([hidden]) a")].find(({ hash }) => hash === link);
  if (target?.closest("#matrix td")) focusCell(target);
  else (target || document.querySelector("main")).focus({ preventScroll: true });
  if (box) document.querySelector("#matrix .card")?.scrollTo(...box);
  scrollTo(0, top);
}

// `moved` is false when only a filter has changed, which leaves the focus where it is.
async function show(moved) {
  if (shownKey) positions.set(shownKey, position());
  if (!history.state?.key) history.replaceState({ key: Math.random() }, "");
  const [shown, key, state] = [location.hash, history.state.key, readAddress()];
  const view = VIEWS.has(state.view) ? state.view : "overview";
  const content = await VIEWS.get(view)?.(state, moved && positions.get(key));
  if (location.hash !== shown) return;
  shownKey = key;
  for (const [name, draw] of VIEWS) {
    const section = document.getElementById(name);
    section.hidden = name !== view;
    if (draw) section.replaceChildren();
  }
  const section = fill(document.getElementById(view), {}, [content]);
  form.hidden = view !== "matrix" && view !== "results";
  showFilters(state, view);
  const name = state.id ?? (view === "cause" && section.querySelector("h1")?.textContent);
  const filters = Object.entries(state).filter(([key]) => key !== "view").map((pair) => pair.join(" "));
  document.title = [name || [view[0].toUpperCase() + view.slice(1), ...filters].join(", "), reportTitle].join(" · ");
  if (view === "matrix") fitMatrix();
  if (moved) restore(positions.get(key));
}

function showFilters(state, view) {
  for (const name of FILTERS) {
    const control = form.elements[name];
    if (control.type === "checkbox") control.checked = Boolean(state[name]);
    else if (control.value !== (state[name] ?? "")) control.value = state[name] ?? "";
  }
  const filters = Object.fromEntries(FILTERS.map((name) => [name, state[name]]));
  for (const link of document.querySelectorAll("nav a")) {
    const target = link.dataset.view;
    link.ariaCurrent = target === view ? "page" : null;
    if (target === "matrix" || target === "results") link.href = address({ view: target, ...filters });
  }
}

// Back undoes one filter, or all that was typed at a stretch.
function onFilter({ target }) {
  const value = target.type === "checkbox" ? (target.checked ? "1" : "") : target.value;
  const typing = target.name === "q";
  const record = typing && history.state.typing ? "replaceState" : "pushState";
  history[record]({ key: Math.random(), typing }, "", address({ ...readAddress(), [target.name]: value }));
  show(false);
}

async function start() {
  await load();
  const { place, suite, dtype } = data.columns;
  const choices = { backend: place.values.map(([backend]) => backend), suite: suite.values, dtype: dtype.values };
  for (const [name, values] of Object.entries(choices)) {
    fill(form.elements[name], {}, [...new Set(values)].filter(Boolean).sort().map((value) => html("option", { value }, value)));
  }
  history.scrollRestoration = "manual";
  form.addEventListener("input", onFilter);
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", () => show(true));
  addEventListener("resize", fitMatrix);
  addEventListener("beforeunload", () =>
    history.replaceState({ ...history.state, positions: [...positions.set(shownKey, position())] }, ""));
  addEventListener("keydown", async (event) => {
    if (event.key !== "/" || event.target === form.elements.q) return;
    event.preventDefault();
    if (form.hidden) {
      history.pushState(null, "", address({ view: "results" }));
      await show(true);
    }
    form.elements.q.focus();
  });
  await show(positions.size > 0);
  document.body.dataset.ready = Math.round(performance.now());
}

start().catch((error) => {
  const text = `This browser cannot show the matrix and the results: ${error}`;
  document.querySelector("main").prepend(html("p", { class: "notice fail" }, text));
});
