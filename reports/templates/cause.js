// The pages of a cause and of a known defect.

const STATES = {
  met: ["known", "This run met it."],
  fixed: ["pass", "This run tried it, and it did not show."],
  untried: ["void", "This run did not exercise it. A wider profile or selection may."],
};
const defectLink = (id) => html("a", { href: address({ view: "defect", id }) }, html("code", {}, id));

function defectList(ids, opening) {
  return ids.length > 0 && html("div", { class: "notice known" }, opening,
    ids.map((id) => html("div", { class: "small" }, defectLink(id), ` ${data.defects[id].summary}`)));
}

async function defectView(state) {
  const id = Object.keys(data.defects).find((id) => id.toWellFormed() === state.id);
  if (!id) return html("p", { class: "notice known" }, `This report has no known defect ${state.id ?? ""}`);
  const { backend, summary, kind, versions, upstream, state: outcome } = data.defects[id];
  const cause = data.causes.findIndex((cause) => cause.known === id);
  return [
    html("div", { class: `verdict ${STATES[outcome][0]}` }, html("h1", {}, id), html("p", {}, summary)),
    factList([
      ["Backend", backend, ` ${versions}`],
      kind && ["Kind", data.kinds[kind] ?? kind],
      ["In this run", STATES[outcome][1]],
      upstream && ["Upstream", html("a", { href: upstream, rel: "noreferrer" }, upstream)],
    ]),
    cause >= 0 && (await causeDetails(cause)),
  ];
}

async function causeView(state) {
  const cause = data.causes[Number(state.cause)];
  if (!cause) return html("p", { class: "notice known" }, "This report has no such cause.");
  return [html("div", { class: "verdict fail" }, html("h1", {}, cause.title)), await causeDetails(Number(state.cause))];
}

async function causeDetails(number) {
  const { title, repeats, first } = data.causes[number];
  const [, script, bug] = await detailsOf(first);
  return [
    factList([
      ["Results", causeResults(number), `: ${title}`],
      repeats && ["Also fails", repeats],
      ["Example", html("a", { href: resultAddress(first) }, html("code", {}, data.id[first]))],
    ]),
    script && listing("Reproduce", script, "script", field("script", first)),
    bug && listing("Bug report", bug, "message bug", "bug.md"),
  ];
}

function causeResults(number) {
  const size = data.cause.filter((each) => each === number).length;
  return html("a", { href: address({ view: "results", cause: number }) }, counted(size, "result"));
}
