// Joins the session, the timeline, the player and the form, and wires the buttons around them.

import { choices, once, request } from "./api.js";
import { listenToBars } from "./bars.js";
import { $, counted, element } from "./dom.js";
import { Downloads } from "./downloads.js";
import { listenToKeys } from "./keys.js";
import { listSongs } from "./library.js";
import { PlayingDialog } from "./live/dialog.js";
import { Panel } from "./panel.js";
import { clockTime } from "./rulers.js";
import { Session } from "./session.js";
import { Player } from "./sound/player.js";
import { SoundFont } from "./sound/soundfont.js";
import { complain, say, showWork } from "./status.js";
import { Timeline } from "./timeline.js";

const LEAD_IN = 1.5; // seconds of the song, at least, that are heard before a variation's new music

export const loadFont = once(
  async () => new SoundFont(await (await request("soundfont")).arrayBuffer()),
);
export const session = new Session();
export const timeline = new Timeline();
export const player = new Player(loadFont, timeline.isHeard);
const panel = new Panel(session, timeline);
const downloads = new Downloads();
const playing = new PlayingDialog(session, loadFont, () => panel.readModel());

const on = (target, type, listener) => target.addEventListener(type, listener);
const onClick = (id, listener) => on($(id), "click", listener);

// The song

on(session, "message", ({ detail }) => say(detail.text, detail.isError));
on(session, "change", ({ detail: { cause } }) => {
  showSong();
  showVariations();
  if (cause) showMusic(cause);
});
on(session, "job", () => showWork(session.song?.job, downloads.formats));

function showSong() {
  const { song, music } = session;
  history.replaceState(null, "", song ? `#${song.id}` : location.pathname);
  document.title = song ? `${song.name} · Music Transformer` : "Music Transformer";
  document.body.classList.toggle("empty", !music);
  if (document.activeElement !== $("name")) $("name").value = song?.name ?? "Music Transformer";
  $("name").disabled = !song;
  for (const control of document.querySelectorAll(".needs-music")) control.disabled = !music;
  const facts = music && [music.key, music.metre, music.tempo && `${Math.round(music.tempo)} bpm`];
  facts?.push(music.lines.length ? counted(music.ruler.cells, "bar") : "played freely");
  $("facts").textContent = facts?.filter(Boolean).join(" · ") ?? "";

  // These two are never disabled: a step that they could undo may still be on its way.
  const { history: steps = [], position = 0 } = song ?? {};
  $("undo").classList.toggle("idle", position === 0);
  $("redo").classList.toggle("idle", position + 1 >= steps.length);
  const classOf = (index) => (index > position ? "undone" : index === position ? "current" : "");
  $("history").replaceChildren(
    ...steps.map((step, index) => element("li", { className: classOf(index) }, step)),
  );
}

function showVariations() {
  const { song, shown, variations, original } = session;
  $("offer").hidden = !variations.length;
  $("offer-label").textContent = song?.offer?.label ?? "";
  $("seed").textContent = `Seed ${song?.offer?.seed}`;
  $("keep").disabled = !shown;
  $("versions")
    .querySelectorAll("button")
    .forEach((button, number) => {
      button.hidden = number ? number > variations.length : !original;
      button.ariaPressed = number === shown;
    });
}

function showMusic(cause) {
  const { music, shown } = session;
  if (cause === "song") player.stop();
  if (cause === "bars") timeline.select(null); // it lay between the old bar lines
  timeline.show(music, shown > 0, cause === "song");
  panel.showSong(cause === "song");
  if (!music) listSongs(session);

  const span = shown && music.version.new_span;
  let cue = cause === "song" ? 0 : undefined;
  if (span && (cause === "offer" || !player.isPlaying)) {
    cue = music.ruler.lines[music.ruler.cellAt(span[0] - LEAD_IN)];
    timeline.reveal(cue, span[1]);
  }
  player.load(music, loop(), cue);
}

$("versions")
  .querySelectorAll("button")
  .forEach((button, number) => on(button, "click", () => session.show(number)));
onClick("keep", () => session.keep());
onClick("seed", () => panel.useSeed(session.song.offer.seed));
onClick("undo", () => session.undo());
onClick("redo", () => session.redo());
on($("name"), "change", async ({ target }) => {
  await session.rename(target.value);
  target.value = session.song.name;
});

// Playing

/** The seconds between which the player goes round, or null. */
function loop() {
  const { music, selection } = timeline;
  if (!music) return null;
  const repeats = $("repeat").ariaPressed === "true";
  if (repeats && selection) return [selection.start, selection.stop];
  if (music.version.loop) return [0, music.version.loop];
  return repeats ? [0, music.ruler.end] : null;
}

let clockFrame = 0;
function showClock() {
  const { music } = session,
    second = Math.min(player.position, music?.ruler.end ?? 0);
  $("place").textContent = music?.ruler.place(second) ?? "";
  $("clock").textContent = `${clockTime(second)} / ${clockTime(music?.ruler.end ?? 0)}`;
  timeline.movePlayhead(second, player.isPlaying);
  cancelAnimationFrame(clockFrame);
  if (player.isPlaying) clockFrame = requestAnimationFrame(showClock);
}

on(player, "change", () => {
  $("play").ariaLabel = player.isPlaying ? "Stop" : "Play";
  showClock();
});
onClick("play", () => {
  if (player.isPlaying) return player.stop();
  player.play().catch(complain);
  timeline.reveal(player.position);
});
onClick("rewind", () => {
  player.seek(0);
  timeline.reveal(0);
});
onClick("repeat", () => {
  $("repeat").ariaPressed = $("repeat").ariaPressed !== "true";
  player.load(session.music, loop());
});
on(timeline, "remix", () => player.remix());
on(timeline, "seek", ({ detail }) => {
  if (!(detail.isBySelection && player.isPlaying)) player.seek(detail.second);
});

// Selecting and composing

on(timeline, "select", () => {
  panel.turnToSelection();
  panel.showSelection();
  if ($("repeat").ariaPressed === "true") player.load(session.music, loop());
});
on($("span"), "change", ({ target }) => {
  try {
    const span = panel.typedSpan();
    say("");
    if (!span) return timeline.select(null);
    timeline.select({ ...span, keys: timeline.selection?.keys ?? null });
    timeline.reveal(span.start, span.stop);
    if (!player.isPlaying) player.seek(span.start);
  } catch (error) {
    if (target.name === "to") complain(error); // after "from", the other end is still to come
  }
});
onClick("clear", () => timeline.select(null));
onClick("zoom-in", () => timeline.zoomBy(1.5));
onClick("zoom-out", () => timeline.zoomBy(1 / 1.5));
onClick("fit", () => timeline.zoomBy(0));
on($("panel"), "submit", (event) => {
  event.preventDefault();
  $("scroller").focus();
  session.compose(() => panel.read()).then(() => player.prepare()); // while the model works
});
onClick("cancel", () => {
  downloads.cancel();
  session.cancel();
});

// Playing in

for (const id of ["record", "live"]) {
  onClick(id, () => {
    player.stop();
    playing.open(id === "live");
  });
}

// Files

on(downloads, "change", () => showWork(session.song?.job, downloads.formats));
for (const button of $("downloads").querySelectorAll("button")) {
  on(button, "click", async () => {
    await session.settled();
    if (session.music) downloads.start(session.song, session.music.version, button.value);
  });
}
for (const id of ["open", "choose"]) onClick(id, () => $("file").click());
on($("file"), "change", ({ target }) => {
  if (target.files.length) session.upload(target.files[0]);
  target.value = "";
});
onClick("example", () => {
  session.upload(
    request("example").then(async (answer) => new File([await answer.blob()], "Example.mid")),
  );
});
on(document, "dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
on(document, "dragleave", () => document.body.classList.remove("dropping"));
on(document, "drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  session.upload(event.dataTransfer.files[0]);
});
onClick("new", () => session.open(null));
onClick("show-library", () => listSongs(session).then(() => $("library").showModal()));

// The page

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function showTheme() {
  const theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  timeline.layOut();
}
on(prefersDark, "change", showTheme);
onClick("theme", () => {
  localStorage.setItem(
    "theme",
    document.documentElement.dataset.theme === "dark" ? "light" : "dark",
  );
  showTheme();
});
onClick("show-keys", () => $("keys").showModal());
on(window, "hashchange", () => session.open(location.hash.slice(1) || null));
on(window, "focus", () => {
  session.refresh();
  panel.loadChoices().catch(() => {}); // the refresh says so if the server has gone
});

showTheme();
panel.update();
listenToKeys(session, timeline);
listenToBars(session);
session.open(location.hash.slice(1) || null).then(() => {
  showSong();
  playing.saveStashed();
  if (!session.music) listSongs(session);
  Promise.all([choices(), panel.loadChoices(), loadFont()]).catch(complain);
});
