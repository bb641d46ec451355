// The list of stored songs.

import { get } from "./api.js";
import { $, element } from "./dom.js";
import { complain } from "./status.js";

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const MOST_RECENT = 4; // on the welcome screen

export function listSongs(session) {
  const open = ({ id, name, changed }) =>
    element(
      "button",
      { className: "stored", onclick: () => ($("library").close(), session.open(id)) },
      element("b", {}, name),
      element("small", {}, DATE.format(changed * 1000)),
    );
  const remove = ({ id, name }) =>
    element("button", {
      textContent: "Delete",
      ariaLabel: `Delete ${name}`,
      onclick: async () => {
        if (!confirm(`Delete "${name}" and its history for good?`)) return;
        await session.remove(id);
        listSongs(session);
      },
    });
  return get("songs").then((songs) => {
    $("songs").replaceChildren(...songs.map((song) => element("li", {}, open(song), remove(song))));
    $("recent").replaceChildren(
      ...songs.slice(0, MOST_RECENT).map((song) => element("li", {}, open(song))),
    );
  }, complain);
}
