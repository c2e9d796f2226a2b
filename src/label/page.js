// Labelling rests only on frames that have no label, so no run of keys can replace one. A label is changed from the
// grid, for one key, or by Undo. Every change names the label that it expects to find, and gives way to the file.

const LABELS = { ArrowLeft: "LEFT", ArrowUp: "STRAIGHT", ArrowRight: "RIGHT" };
const STEPS = { ArrowDown: 1, " ": 1, PageDown: 10, PageUp: -1, Home: -Infinity };
const UNDO = ["Backspace", "z", "u"];
const AHEAD = 6, TILES = 120, BATCH = 2000, NAMED = 5;
// A browser sends at most 64 kB for a page that is closing.
const PARTING_CHANGES = 100;
const POLL_MS = 1000, WARNING_MS = 5000, STAMP_TIMEOUT_MS = 10_000, TIMEOUT_MS = 60_000;
// Longer than it takes to stop a key that was meant for the frame before.
const PAUSE_MS = 600;

const part = (id) => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const address = (frame) => `picture/${frame.key}`;

// The file as last read, with the unsaved changes laid over it. `places` gives each image's index in `frames`.
let frames = [], places = new Map(), enough = 0, nextCommand = "", stamp = null, loaded = false;
// Where labelling has got to: a frame with no label, or the end.
let at = 0;
// `chosen` is the image that has been opened from the grid.
let reviewing = false, chosen = null, gridIsStale = true;
// No key changes anything during a `pause` (a timer) or a `fault` (why the file is out of reach).
let pause = null, fault = null, syncing = false;
let warning = "", warnedAt = 0, note = "";
// Both hold changes: { image, was, label }. One is marked `lost` once the file has overruled it.
const history = [], unsaved = [];
const tiles = new Map(), tileLimits = new Map();

const frameOf = (image) => frames[places.get(image)];
const inGrid = () => reviewing && chosen === null;
const onShow = () => (reviewing ? frameOf(chosen) : pause ? undefined : frames[at]);
const describe = (image) => (places.has(image) ? `frame ${places.get(image) + 1} (${image})` : image);
const isBroken = (frame, picture = part("picture")) =>
  picture.getAttribute("src") === address(frame) && picture.complete && !picture.naturalWidth;

function warn(text) {
  [warning, warnedAt] = [text, performance.now()];
}

// Moving

function unlabelledFrom(place) {
  while (frames[place]?.label) place++;
  return place;
}

// Counts only frames with no label, and stops at the first of them or at the end.
function move(steps) {
  const direction = Math.sign(steps), from = at;
  for (let place = at + direction; steps && place >= 0 && place <= frames.length; place += direction) {
    if (!frames[place]?.label) [at, steps] = [place, steps - direction];
  }
  if (direction < 0 && at === from) note = "No earlier frame lacks a label. To change one, use Undo or G.";
}

// Drawing

function say(id, text) {
  // Writing the same text again would drop a selection, and have a screen reader repeat it.
  if (part(id).textContent !== text) part(id).textContent = text;
}

function faultText() {
  const keys = unsaved.map((change) => `${change.label ?? "no label"} for ${describe(change.image)}`).join(", ");
  if (!fault.stopped) {
    const waiting = keys && ` Not saved yet: ${keys}.`;
    return `${fault.message.replace(/\.?\s*$/, ".")} Keys are off until that is put right.${waiting}`;
  }
  const advice = "drceval label has stopped, so keys are off. Run it again and open the new address that it prints.";
  return `${advice} ${keys ? `Not saved, so do these again: ${keys}.` : "Every key before that was saved."}`;
}

function showStatus() {
  const counts = new Map([...Object.values(LABELS), null].map((label) => [label, 0]));
  for (const frame of frames) counts.set(frame.label, counts.get(frame.label) + 1);
  const labels = Object.values(LABELS), skipped = counts.get(null);
  const short = labels.filter((label) => counts.get(label) < enough);
  const wanted = short.map((label) => `${enough - counts.get(label)} more ${label}`).join(", ");
  const advice = wanted ? `Aim for ${wanted}. Skip the doubtful ones.` : "That is enough to score. More makes the scores surer.";
  say("counts", labels.map((label) => `${counts.get(label)} ${label}`).join(" · "));
  say("advice", inGrid() ? "Choose a frame to change its label." : loaded ? advice : "");
  if (fault) say("saved", unsaved.length ? `${unsaved.length} not saved` : "Not saving");
  else say("saved", unsaved.length ? "Saving…" : "All saved");
  say("trouble", fault ? faultText() : warning);
  say("note", note);
  say("skipped", `${skipped} ${skipped === 1 ? "frame has" : "frames have"} no label.`);
  part("skipped").parentElement.hidden = !skipped;
  say("next", nextCommand);
}

function showFrame() {
  const frame = onShow(), picture = part("picture"), ended = loaded && !reviewing && !pause && !frame;
  if (frame && picture.getAttribute("src") !== address(frame)) {
    picture.src = address(frame);
    for (let count = 0, place = at; count < AHEAD && !reviewing; count++) {
      place = unlabelledFrom(place + 1);
      if (frames[place]) new Image().src = address(frames[place]);
    }
  }
  // A browser goes on showing the old picture until the new one has come.
  picture.style.visibility = frame && picture.complete ? "visible" : "hidden";
  [picture.hidden, part("end").hidden] = [ended, !ended];
  if (frame) say("name", `${places.get(frame.image) + 1} of ${frames.length}: ${frame.image}${isBroken(frame) ? " can't be shown. Skip it." : ""}`);
  else if (ended) say("name", "That was the last frame. Press G to review.");
  else say("name", pause ? "Moving on, because the file has changed…" : "");
}

function showButtons() {
  for (const button of document.querySelectorAll("[data-key]")) {
    const { key } = button.dataset;
    button.disabled = !isOn(key);
    if (key in LABELS) button.ariaPressed = onShow()?.label === LABELS[key];
    if (key === "g") button.textContent = inGrid() ? "G Back to labelling" : reviewing ? "G Back to the grid" : "G Review by label";
  }
}

function tile(frame) {
  if (!tiles.has(frame.image)) {
    const button = make("button", { onclick: () => choose(frame.image) });
    button.append(make("img", { loading: "lazy", src: address(frame), alt: frame.image, title: frame.image }));
    tiles.set(frame.image, button);
  }
  tiles.get(frame.image).dataset.label = frame.label;
  return tiles.get(frame.image);
}

function group(label) {
  const members = frames.filter((frame) => frame.label === label), limit = tileLimits.get(label) ?? TILES;
  const holder = make("div", { className: "tiles" });
  for (const frame of members.slice(0, limit)) holder.append(tile(frame));
  if (members.length > limit) {
    holder.appendChild(make("button", { className: "more", textContent: "More" })).onclick = () => {
      tileLimits.set(label, limit + TILES);
      drawGrid();
      tile(members[limit]).focus({ preventScroll: true });
    };
  }
  return [make("h2", { textContent: `${label ?? "No label"} (${members.length})` }), holder];
}

// Keeps the place: the first tile in view whose label is unchanged stays at the same height.
function drawGrid() {
  const grid = part("grid"), focused = document.activeElement, { scrollTop } = grid;
  const anchor = [...tiles]
    .filter(([image, button]) => button.isConnected && button.dataset.label === String(frameOf(image)?.label))
    .map(([, button]) => ({ button, top: button.offsetTop }))
    .filter(({ top }) => top >= scrollTop)
    .sort((one, other) => one.top - other.top)[0];
  grid.replaceChildren(...[...Object.values(LABELS), null].flatMap(group));
  grid.scrollTop = scrollTop + (scrollTop && anchor?.button.isConnected ? anchor.button.offsetTop - anchor.top : 0);
  if (grid.contains(focused)) focused.focus({ preventScroll: true });
  gridIsStale = false;
}

function show() {
  const opening = inGrid() && part("grid").hidden;
  [part("grid").hidden, part("single").hidden] = [!inGrid(), inGrid()];
  showStatus();
  showFrame();
  showButtons();
  if (inGrid() && gridIsStale) drawGrid();
  // So that the arrow keys scroll it.
  if (opening) part("grid").focus({ preventScroll: true });
}

// Keeping in step with the file

async function ask(path, options) {
  let answer, text;
  try {
    answer = await fetch(path, { ...options, signal: AbortSignal.timeout(path === "stamp" ? STAMP_TIMEOUT_MS : TIMEOUT_MS) });
    text = await answer.text();
  } catch (error) {
    throw Object.assign(new Error(error.message), { stopped: true });
  }
  // 403 comes from a later run of the program, which has another token.
  if (!answer.ok) throw Object.assign(new Error(text), { stopped: answer.status === 403 });
  return text;
}

const request = (changes) => ({
  method: "POST",
  body: JSON.stringify(changes.map(({ image, was, label }) => ({ image, was, label }))),
});

function warnKept(images) {
  const all = [...new Set(images)], rest = all.length > NAMED ? ` and ${all.length - NAMED} more` : "";
  if (!all.length) return;
  note = "";
  warn(`${all.slice(0, NAMED).join(", ")}${rest} had been changed in the file meanwhile, and that was kept.`);
}

// Lays the unsaved changes over the frames just read, and drops those that the file has overruled.
function replayUnsaved() {
  const kept = [];
  for (const change of unsaved.splice(0)) {
    const frame = frameOf(change.image);
    if (frame?.label === change.was && !change.undoes?.lost) {
      frame.label = change.label;
      unsaved.push(change);
    } else {
      change.lost = true;
      if (frame?.label !== change.label) kept.push(change.image);
    }
  }
  warnKept(kept);
}

function follow(file) {
  const before = frames, current = frames[at]?.image;
  ({ frames, enough, stamp, next: nextCommand } = file);
  places = new Map(frames.map((frame, place) => [frame.image, place]));
  replayUnsaved();
  const edited = new Set(before.filter((old) => frameOf(old.image)?.label !== old.label).map((old) => old.image));
  for (const change of history) change.lost ||= edited.has(change.image);
  gridIsStale ||= frames.length !== before.length || edited.size > 0 || before.some((old, place) => places.get(old.image) !== place);
  if (edited.has(chosen)) {
    warnKept([chosen]);
    chosen = null;
  }

  const passed = before.length ? before.slice(0, at).findLast((old) => places.has(old.image)) : frames.findLast((frame) => frame.label);
  at = unlabelledFrom(places.get(current) ?? (passed ? places.get(passed.image) + 1 : 0));
  if (loaded && !reviewing && frames[at]?.image !== current) {
    clearTimeout(pause);
    pause = setTimeout(() => {
      pause = null;
      show();
    }, PAUSE_MS);
  }
  const earlier = loaded ? 0 : frames.slice(0, at).filter((frame) => !frame.label).length;
  if (earlier) note = `Earlier frames with no label: ${earlier}. Home goes to the first.`;
  loaded = true;
}

async function save() {
  const changes = unsaved.slice(0, BATCH);
  for (const change of changes) change.sent = true;
  const conflicts = new Set(JSON.parse(await ask("labels", request(changes))).conflicts);
  unsaved.splice(0, changes.length);
  for (const change of changes) change.lost ||= conflicts.has(change.image);
  warnKept(conflicts);
}

// The file is read before each save. The server can't tell a key from an edit that gave the same label, and Undo
// would then erase the edit.
async function sync() {
  if (syncing) return;
  syncing = true;
  try {
    for (;;) {
      if (stamp === null || (await ask("stamp")) !== stamp) follow(JSON.parse(await ask("frames")));
      if (!unsaved.length) break;
      show();
      await save();
      [stamp, fault] = [null, null];
      show();
    }
    fault = null;
  } catch (error) {
    [stamp, fault] = [null, error];
  }
  syncing = false;
  show();
}

// Keys

function apply(change) {
  frameOf(change.image).label = change.label;
  gridIsStale = true;
  // Taking back a key that has not left the page needs no word to the server.
  if (change.undoes && change.undoes === unsaved.at(-1) && !change.undoes.sent) unsaved.pop();
  else unsaved.push(change);
  at = unlabelledFrom(at);
  sync();
}

function give(label) {
  const frame = onShow(), change = { image: frame.image, was: frame.label, label, fromGrid: reviewing };
  chosen = null;
  history.push(change);
  if (reviewing) note = `Now ${label ?? "no label"}: ${describe(frame.image)}`;
  apply(change);
}

function undo() {
  const last = history.pop();
  chosen = null;
  if (!last) {
    note = "There is nothing to undo.";
  } else if (last.lost) {
    warn(`Nothing was undone: ${last.image ?? "the frame"} had been changed in the file meanwhile, and that was kept.`);
  } else {
    if (!last.fromGrid) at = places.get(last.image);
    note = `Back to ${last.was ?? "no label"}: ${describe(last.image)}`;
    apply({ image: last.image, was: last.label, label: last.was, undoes: last });
  }
}

function choose(image) {
  if (fault) return;
  [chosen, note] = [image, "A key changes this frame's label. Skip leaves it."];
  show();
}

function isOn(key) {
  if (key === "g") return loaded;
  if (fault || !loaded) return false;
  if (UNDO.includes(key)) return true;
  if (key in LABELS) return Boolean(onShow()) && !isBroken(onShow());
  if (key === "Delete") return Boolean(onShow()?.label);
  return !inGrid() && !pause;
}

function press(key) {
  if (!isOn(key)) {
    if (pause && !reviewing && !fault && key in LABELS) {
      // It has a place in the history, so that an Undo meant for it does not take back the key before.
      history.push({ lost: true });
      warn("A key was not used: its frame had been changed in the file meanwhile, and that was kept.");
      show();
    }
    return;
  }
  note = "";
  if (performance.now() - warnedAt > WARNING_MS) warning = "";
  if (key in LABELS || key === "Delete") give(LABELS[key] ?? null);
  else if (UNDO.includes(key)) undo();
  else if (chosen !== null) chosen = null;
  else if (key === "g") reviewing = !reviewing;
  else move(STEPS[key]);
  show();
}

addEventListener("keydown", (event) => {
  const isLetter = /^[a-z]$/i.test(event.key), key = isLetter ? event.key.toLowerCase() : event.key;
  if (event.altKey || event.ctrlKey || event.metaKey || (event.shiftKey && !isLetter)) return;
  const isOurs = key === "g" || UNDO.includes(key) || (!inGrid() && (key in LABELS || key in STEPS || key === "Delete"));
  if (!isOurs) return;
  event.preventDefault();
  // A key that is held down must not flip the grid, nor run ahead of the pictures.
  if (event.repeat && (key === "g" || (key in LABELS && !part("picture").complete))) return;
  press(key);
});
for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = (event) => {
    // After a click, Enter would press it again.
    if (event.detail) button.blur();
    press(button.dataset.key);
  };
}
part("picture").onload = showFrame;
part("picture").onerror = show;

addEventListener("pagehide", () => unsaved.length && fetch("labels", { ...request(unsaved), keepalive: true }));
addEventListener("beforeunload", (event) => {
  if (unsaved.length > (fault ? 0 : PARTING_CHANGES)) event.preventDefault();
});
addEventListener("focus", sync);
document.addEventListener("visibilitychange", sync);
setInterval(sync, POLL_MS);
showButtons();
sync();
