// One session side by side, opened where it diverges.
const messageOf = (index) => DATA.messages[index];
const callsOf = (step) => (step && messageOf(step.said).calls) || [];
const conduct = (step) => JSON.stringify(callsOf(step).map(({ name, fields }) => [name, [...fields].sort()]));

function prose(text, kind = "text") {
  if (text.length <= 600) return h(`.${kind}`, text);
  const node = h(`.${kind}`, text.slice(0, 450), "… ");
  node.append(h("button.inline", { onclick: () => refill(node, text) }, "Show all"));
  return node;
}

// Marks the part of a value that the other side does not share.
function marked(value, other) {
  if (value.length < 24) return h("mark", value);
  const [a, b] = [[...value], [...other]];
  let [start, end] = [0, 0];
  while (start < a.length && a[start] === b[start]) start++;
  while (end < Math.min(a.length, b.length) - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  return [a.slice(0, start).join(""), h("mark", a.slice(start, a.length - end).join("")), a.slice(a.length - end).join("")];
}

// `other` is the opposite side's call: null if it made none, and undefined if there is no opposite side.
function callView(call, other, ...notes) {
  const [own, theirs] = [new Map(call.fields), new Map(other?.fields)];
  const field = (path) => {
    const differs = other !== undefined && own.get(path) !== theirs.get(path);
    const value = !own.has(path) ? h("i", "absent") : differs ? marked(own.get(path), theirs.get(path) ?? "") : own.get(path);
    return h(differs ? "tr.differs" : "tr", h("th", { scope: "row" }, path), h("td", value), h("td.flag", differs && (other ? "differs" : "only here")));
  };
  const paths = new Set([...own.keys(), ...theirs.keys()]);
  return h(".call", h("p", h("code", call.name), notes), when(paths.size, () => h("table.fields", [...paths].map(field))));
}

// Equal calls pair first, so that reordered calls of one tool do not look changed.
function counterparts(calls, others) {
  const left = new Set(others);
  const take = (test) => {
    const found = [...left].find(test);
    left.delete(found);
    return found;
  };
  const equal = calls.map((call) => take((other) => JSON.stringify(other) === JSON.stringify(call)));
  return calls.map((call, slot) => equal[slot] ?? take((other) => other.name === call.name));
}

function plainMessage(index) {
  const { role, text, calls = [] } = messageOf(index);
  return h(".message", h("small", role), when(text, () => prose(text)), calls.map((call) => callView(call)));
}

function historyView(link) {
  const seen = [];
  for (; link >= 0; link = DATA.links[link][0]) seen.push(DATA.links[link][1]);
  return seen.reverse().map(plainMessage);
}

function stepView(step, opposite, side, name) {
  if (!step) return h(`.side.empty.${side}`, h("p.who", name), "No step here");
  const { text, reasoning, calls = [] } = messageOf(step.said);
  const others = counterparts(calls, callsOf(opposite));
  const call = (each, slot) => {
    const [result, refused] = [messageOf(step.results[slot]), step.refused.includes(slot)];
    return [
      callView(each, others[slot] ?? (opposite && null), h("span.tag", step.writes.includes(slot) ? "write" : "read"), refused && h("span.tag", "refused")),
      when(result, () => fold("aside", `Result: ${result.text.slice(0, 120)}`, () => prose(result.text, "text.raw"))),
    ];
  };
  const cost = [step.ms !== undefined && duration(step.ms), step.tokens !== undefined && `${step.tokens} tokens out`];
  return h(
    `.side.${side}`,
    h("p.who", name, h("span", cost.filter(Boolean).join(" · "))),
    step.ownUser && step.heard.map(userView),
    when(reasoning, () => h(".reasoning", h("small", "reasoning"), prose(reasoning))),
    text ? prose(text) : when(!calls.length, () => h("i.quiet", "An empty reply")),
    calls.map(call),
    fold("aside", "What it saw", () => historyView(step.saw)),
  );
}

const userView = (index) => h(".user", h("small", "user"), prose(messageOf(index).text));

// The sentence ends with the counts that stand beside it.
const DRAWS_IN_WORDS = / \(target \d+ of \d+ draws(, baseline \d+ of \d+)?\)$/;

function findingView(found, jump) {
  const words = [found.code, found.standing, found.level === "note" && "let through"].filter(Boolean).join(" · ");
  const go = when(jump, () => h("button.inline", { onclick: jump }, "Go to the step"));
  return h(".finding", badge(found.level), h(".what", h(".text", found.message.replace(DRAWS_IN_WORDS, "")), h("small", words, " ", go)), drawCounts(found));
}

function rowView(target, comparison, { was, now }, findings, alone) {
  const shared = comparison.inStep || !was || !now || String(was.heard) === String(now.heard);
  const step = was ?? now;
  const numbered = was || !comparison.inStep ? `Turn ${step.turn} · step ${step.number}` : "An extra step";
  const side = (own, other, ...rest) => stepView(own && { ...own, ownUser: !shared }, other, ...rest);
  return h(
    `.step.${findings[0]?.level ?? "note"}`,
    { tabindex: -1 },
    h("p.place", numbered, comparison.draws.length > 0 && " · first pass", findings.map((found) => h("span.found", badge(found.level), found.code))),
    shared && step.heard.map(userView),
    h(alone ? "div" : ".sides", !alone && side(was, now, "was", `baseline · ${target.baseline}`), side(now, was, "now", `target · ${target.name}`)),
  );
}

function stepsView(target, { comparison, findings }, nodes) {
  const found = comparison.rows.map((_, i) => findings.filter((_, n) => comparison.places[n] === i));
  const differs = comparison.rows.map(({ was, now }) => (was && now ? conduct(was) !== conduct(now) : true));
  const matters = found.map((here) => here.some((each) => each.level !== "note"));
  const first = Math.max(0, differs.indexOf(true));
  const alone = comparison.rows.every((row) => !row.was);
  const isOpen = (i) => alone || matters[i] || (!matters.includes(true) && (found[i].length || i === first));
  const view = (i) => (nodes[i] = rowView(target, comparison, comparison.rows[i], found[i], alone));
  const parts = [];
  for (let i = 0; i < comparison.rows.length; ) {
    const folded = [];
    while (i < comparison.rows.length && !isOpen(i)) folded.push(i++);
    const label = folded.some((n) => differs[n]) ? "with no failure or warning" : "with the same calls";
    if (folded.length) parts.push(fold("shared", `${plural(folded.length, "step")} ${label}`, () => folded.map(view)));
    if (i < comparison.rows.length) parts.push(view(i++));
  }
  return parts;
}

function drawsView(target, draws) {
  const said = (index) => {
    const { text, calls } = messageOf(index);
    const line = ({ name, fields }) => prose(`${name}(${fields.map((field) => field.join(": ")).join(", ")})`, "text.raw");
    return calls ? calls.map(line) : prose(text || "(an empty reply)");
  };
  const way = (draw) =>
    h(".draw", h("b", `${draw.count}×`), h("div", h(draw.shows ? "small.shows" : "small", draw.shows ? "shows the finding" : "does not show it"), draw.said.map(said)));
  const column = (start, side, kind, name) => {
    const ways = draws.filter((draw) => draw.start === start && draw.side === side);
    const total = sum(ways.map((draw) => draw.count));
    return h(`.side.${kind}`, h("p.who", `${side} · ${name}`, h("span", plural(total, "draw"))), total ? firstOf(ways, 3, "way", way) : h("i.quiet", "Not asked in this run"));
  };
  return [...new Set(draws.map((draw) => draw.start))].sort((a, b) => a - b).map((start) =>
    h(".step.note", h("p.place", `Fresh draws from step ${start}`),
      h(".sides", column(start, "baseline", "was", target.baseline), column(start, "target", "now", target.name))));
}

function absentView(session) {
  if (session.gone) return h("p.quiet", "The store no longer has this session's steps.");
  const quoted = session.command.slice(session.command.indexOf(" --session "));
  const cure = when(DATA.run, () => command(`rehearing report ${DATA.run}${quoted}`));
  return [h("p.quiet", "Its steps are left out, to keep this page small and quick.", cure && " This writes the page again with them:"), cure];
}

function sessionView(target, session) {
  const { comparison, findings } = session;
  const nodes = [];
  const steps = when(comparison, () => stepsView(target, session, nodes));
  const finding = (found) => {
    const node = found.level !== "note" && nodes[comparison?.places[findings.indexOf(found)]];
    return findingView(found, node && findings.length > 1 && (() => (node.scrollIntoView(), node.focus())));
  };
  const unlisted = session.findingCount - findings.length;
  return h(
    ".evidence",
    when(session.against, () => h("p.quiet", `Compared with ${session.against}.`)),
    firstOf(findings, 4, "finding", finding),
    when(unlisted, () => h("p.quiet", `Left out: ${plural(unlisted, "lesser finding")}.`)),
    comparison ? [steps, drawsView(target, comparison.draws)] : absentView(session),
    when(comparison?.stepsLeftOut, () => h("p.quiet", `Left out: ${plural(comparison.stepsLeftOut, "step")} far from the worst finding.`)),
    h("p.place", "Reproduce it"),
    command(session.command),
    when(DATA.run && session.verdict !== "pass", () => h("p.quiet", "Then settle it with ", h("code", "rehearing review"), ".")),
  );
}
