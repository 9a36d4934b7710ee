// One result's page.

async function resultView(state) {
  const row = data.id.findIndex((id, row) =>
    id.toWellFormed() === state.id && field("place", row)[2].toWellFormed() === (state.hardware ?? ""));
  if (row < 0) return html("p", { class: "notice known" }, `This report has no result ${state.id ?? ""}`);
  const [evidence, script] = await detailsOf(row);
  const [status, place, path] = ["status", "place", "script"].map((name) => field(name, row));
  const blamed = field("blamed", row);
  return [
    html("div", { class: `verdict ${status}` },
      html("h1", {}, `${data.statuses[status][1]} ${field("diagnosis", row) || data.statuses[status][0]}`),
      html("p", {}, html("b", {}, field("subject", row)), ` on ${blamed || placeName(place)}, ${field("dtype", row)}`, marks(row))),
    field("message", row) && html("pre", { class: "card message" }, field("message", row)),
    factList(resultFacts(row)),
    evidence && [tensorView(evidence), layersView(evidence)],
    field("rerun", row) && listing("Rerun this check", field("rerun", row), "message rerun"),
    script && listing("Reproduce", script, "script", path),
    data.chunk[row] >= 0 && !evidence && html("p", { class: "notice void" },
      "To keep this file small, this failure's evidence is only in results.json",
      path && [", and its script is ", html("a", { href: path }, path)], "."),
  ];
}

function resultFacts(row) {
  const facts = [["Check", html("code", {}, data.id[row])]];
  const cause = data.causes[data.cause[row]];
  if (cause?.known) {
    const { summary, kind, upstream } = data.defects[cause.known];
    facts.push(["Known defect", defectLink(cause.known), data.kinds[kind] && ` (${data.kinds[kind]})`, ` ${summary} `,
      upstream && html("a", { href: upstream, rel: "noreferrer" }, "upstream report")]);
  }
  if (cause) {
    const page = cause.known ? { view: "defect", id: cause.known } : { view: "cause", cause: data.cause[row] };
    facts.push(["Same cause", causeResults(data.cause[row]), `: ${cause.title}. `,
      html("a", { href: address(page) }, "Bug report")]);
  }
  if (field("blamed", row)) facts.push(["Right side", placeName(field("place", row))]);
  facts.push(...field("notes", row).map(([topic, text]) => [topic[0]?.toUpperCase() + topic.slice(1), text]));
  const others = Array.from(data.id.keys()).filter((other) => other !== row && data.case[other] === data.case[row]);
  if (others.length) {
    facts.push(["Other targets", html("div", { class: "counts" }, others.slice(0, 100).map((other) => {
      const [[, status]] = sides(other);
      const [label, symbol] = data.statuses[status];
      return html("a", { class: `count ${status}`, href: resultAddress(other), title: label },
        `${symbol} ${placeName(field("place", other))}`);
    }))]);
  }
  return facts;
}

function listing(title, text, kind, path) {
  const block = html("pre", { class: `card ${kind}`, tabindex: 0 }, text);
  const button = (label, onclick) => Object.assign(html("button", { type: "button" }, label), { onclick });
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block);
      copy.textContent = "Selected";
    }
  });
  const download = path && button("Download", () => {
    const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
    html("a", { href, download: path.split("/").pop() }).click();
  });
  return [html("h2", {}, title, copy, download), block];
}
