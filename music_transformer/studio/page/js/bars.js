// The dialog in which the user overrules the metre and the tempo that were found for a song.

import { $ } from "./dom.js";
import { readNumber } from "./numbers.js";
import { say } from "./status.js";

export function listenToBars(session) {
  const [metre, tempo] = [$("given-metre"), $("given-tempo")];

  $("facts").addEventListener("click", () => {
    const { song, music } = session;
    metre.value = song.metre ?? "";
    tempo.value = song.tempo ?? "";
    metre.placeholder = (!song.metre && music.metre) || "as found";
    tempo.placeholder = (!song.tempo && music.tempo) || "as found";
    $("bars-problem").textContent = "";
    $("bars").showModal();
  });

  const refuse = ({ message }) => ($("bars-problem").textContent = message);
  $("bars-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    $("bars-problem").textContent = "";
    const read = () => ({
      metre: metre.value.trim() || null,
      tempo: readNumber(tempo.value.trim(), "tempo") ?? null,
    });
    await session.overrule(read, refuse);
    if (!$("bars-problem").textContent) $("bars").close();
  });
  $("bars").addEventListener("close", () => {
    if ($("bars-problem").textContent) say("");
    $("scroller").focus();
  });
}
