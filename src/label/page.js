const LABELS = { ArrowLeft: "LEFT", ArrowUp: "STRAIGHT", ArrowRight: "RIGHT" };
const AHEAD = 6, TILES = 120;
const part = (id) => document.getElementById(id);
const address = (frame) => `picture/${frame.key}`;

let frames = [], enough = 0, at = 0, reviewing = false, sending = false;
// Each change stays in `unsaved` until the server has it on the disk.
const history = [], unsaved = [];

function show() {
  const counts = Object.values(LABELS).map((label) => [label, frames.filter((frame) => frame.label === label).length]);
  const short = counts.filter(([, count]) => count < enough).map(([label, count]) => `${enough - count} more ${label}`);
  part("counts").textContent = counts.map(([label, count]) => `${count} ${label}`).join(" · ");
  part("advice").textContent = short.length
    ? `Aim for ${short.join(", ")}. Skip the doubtful ones.`
    : "That is enough to score. More makes the scores surer.";
  part("saved").textContent = unsaved.length ? "Saving…" : "All saved";
  const frame = frames[at];
  part("picture").style.visibility = frame ? "visible" : "hidden";
  if (!frame) return void (part("name").textContent = "That was the last frame. Press G to review, or PgUp to go back.");
  part("picture").src = address(frame);
  part("name").textContent = `${at + 1} of ${frames.length}: ${frame.image}`;
  for (const [key, label] of Object.entries(LABELS)) {
    document.querySelector(`[data-key=${key}]`).ariaPressed = frame.label === label;
  }
  for (const next of frames.slice(at + 1, at + AHEAD)) new Image().src = address(next);
}

async function load() {
  const answer = await fetch("frames");
  if (!answer.ok) throw new Error(await answer.text());
  const current = frames[at]?.image;
  ({ frames, enough } = await answer.json());
  for (const change of unsaved) Object.assign(frames.find((frame) => frame.image === change.image) ?? {}, { label: change.label });
  at = Math.max(0, frames.findIndex((frame) => (current ? frame.image === current : !frame.label)));
  show();
}

const post = (changes) => fetch("labels", { method: "POST", body: JSON.stringify(changes), keepalive: true });

async function send() {
  if (sending || !unsaved.length) return;
  sending = true;
  try {
    const changes = unsaved.slice(0, 100), answer = await post(changes);
    if (!answer.ok) throw new Error(await answer.text());
    const { conflicts } = await answer.json();
    unsaved.splice(0, changes.length);
    if (part("trouble").textContent.startsWith("Not saved")) part("trouble").textContent = "";
    if (conflicts.length) {
      part("trouble").textContent = `${conflicts.join(", ")} had been changed in the file meanwhile, and that was kept.`;
      await load();
    }
  } catch (error) {
    part("trouble").textContent = `Not saved yet: ${error.message}. Is drceval label still running? Trying again.`;
    await new Promise((resume) => setTimeout(resume, 1000));
  }
  sending = false;
  show();
  send();
}

function set(frame, label) {
  unsaved.push({ image: frame.image, was: frame.label, label });
  frame.label = label;
  send();
}

function tiles(holder, members, first) {
  for (const frame of members.slice(first, first + TILES)) {
    const button = holder.appendChild(document.createElement("button"));
    Object.assign(button.appendChild(new Image()), { loading: "lazy", src: address(frame), alt: frame.image, title: frame.image });
    button.onclick = () => {
      [at, reviewing] = [frames.indexOf(frame), true];
      grid(false);
    };
  }
  if (members.length > first + TILES) {
    const more = holder.appendChild(Object.assign(document.createElement("button"), { textContent: "More" }));
    more.onclick = () => {
      more.remove();
      tiles(holder, members, first + TILES);
    };
  }
}

function grid(open) {
  [part("grid").hidden, part("single").hidden] = [!open, open];
  document.querySelector("[data-key=g]").textContent = open ? "G Back to labelling" : "G Review by label";
  part("grid").replaceChildren();
  for (const label of open ? [...Object.values(LABELS), null] : []) {
    const members = frames.filter((frame) => frame.label === label), holder = document.createElement("div");
    const heading = Object.assign(document.createElement("h2"), { textContent: `${label ?? "No label"} (${members.length})` });
    part("grid").append(heading, Object.assign(holder, { className: "tiles" }));
    tiles(holder, members, 0);
  }
  show();
}

function press(key) {
  const frame = frames[at], move = (by) => (at = Math.max(0, Math.min(frames.length, at + by)));
  if (key.toLowerCase() === "g") {
    reviewing = false;
    grid(part("grid").hidden);
  } else if (!part("grid").hidden) {
    return false;
  } else if (key in LABELS || key === "Delete") {
    if (!frame) return true;
    const wasNew = !frame.label;
    history.push({ image: frame.image, label: frame.label });
    set(frame, LABELS[key] ?? null);
    // Someone who is labelling new frames does not expect to land on one that is done.
    if (reviewing) grid(true); else do move(1); while (wasNew && frames[at]?.label);
    reviewing = false;
  } else if (["Backspace", "z", "u"].includes(key)) {
    const last = history.pop(), place = frames.findIndex((frame) => frame.image === last?.image);
    if (place >= 0) set(frames[(at = place)], last.label);
  } else {
    const step = { ArrowDown: 1, " ": 1, PageDown: 10, PageUp: -1 }[key];
    if (!step) return false;
    move(step);
  }
  show();
  return true;
}

addEventListener("keydown", (event) => {
  if (!event.altKey && press(event.key)) event.preventDefault();
});
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => press(button.dataset.key);
addEventListener("pagehide", () => unsaved.length && post(unsaved));
addEventListener("beforeunload", (event) => part("trouble").textContent.startsWith("Not saved") && event.preventDefault());
load().catch((error) => (part("trouble").textContent = error.message));
