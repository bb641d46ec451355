"""The page. Whatever comes from a user's file is shown in text boxes and lists, never as markup."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Final

import gradio as gr

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.parts import melody_part, part_names
from music_transformer.studio.media import MediaFiles
from music_transformer.studio.workspace import (
    AUTOMATIC,
    CONTINUE,
    MODES,
    REWRITE,
    Request,
    Workspace,
    models,
)

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the example inside the package; a checkout has it in data/.
EXAMPLE = next(
    p for p in (_PACKAGE / "primer.mid", _PACKAGE.parent / "data/primer.mid") if p.exists()
)
_SLOTS, _PROGRESS_STEP = 4, 0.02
# Not False: a download button that is first drawn as it gets its file does not take it.
_HIDDEN: Final = "hidden"
_PROGRESS = gr.Progress()  # as a default, it asks Gradio for the real one

Updates = dict[Any, Any]


def _sentence(error: MusicTransformerError) -> str:
    text = str(error).replace("with --track", "in the list")
    return f"Not done: {text}"


class Page:
    def __init__(self, media: MediaFiles, folders: list[Path]) -> None:
        self.media, self.folders = media, folders
        with gr.Blocks(title="Music Transformer", analytics_enabled=False) as self.blocks:
            self.workspace = gr.State(Workspace())
            gr.Markdown("# Music Transformer")
            with gr.Row():
                with gr.Column(scale=1, min_width=300):
                    self._controls()
                with gr.Column(scale=3):
                    self._results()
            self._wire()

    def _controls(self) -> None:
        self.upload = gr.File(label="MIDI or MusicXML, up to 16 MB", height=160)
        self.example = gr.Button("Take the example", size="md")
        self.mode = gr.Radio(list(MODES), value=CONTINUE, label="What to do")
        self.seconds = gr.Slider(2, 120, 20, step=1, label="Seconds of new music")
        self.track = gr.Dropdown([], label="The melody's track", visible=False)
        with gr.Row(visible=False) as self.span:
            self.start = gr.Number(4, label="From second", min_width=100)
            self.stop = gr.Number(8, label="To second", min_width=100)
        self.temperature_scale = gr.Slider(0.7, 1.3, 1.0, step=0.05, label="Adventurousness")
        self.count = gr.Slider(1, _SLOTS, 2, step=1, label="Variations")
        self.model = gr.Dropdown(models(self.folders), value=AUTOMATIC, label="Model")
        with gr.Row():
            self.go = gr.Button("Compose", variant="primary", min_width=100)
            self.cancel = gr.Button("Cancel", interactive=False, min_width=100)

    def _results(self) -> None:
        welcome = "Drop a file, take the example, or press Compose to start from nothing."
        self.status = gr.Textbox(welcome, show_label=False, interactive=False, elem_id="status")
        self.cards = [self._card("Your song", "Undo", "song")]
        for n in range(1, _SLOTS + 1):
            self.cards.append(self._card(f"Variation {n}", "Keep and go on", f"variation-{n}"))

    @staticmethod
    def _card(title: str, action: str, name: str) -> tuple[Any, ...]:
        with gr.Group(visible=_HIDDEN, elem_id=name) as card:
            roll = gr.Image(show_label=False, interactive=False, buttons=[], elem_classes="roll")
            with gr.Row(equal_height=True):
                sound = gr.Audio(label=title, interactive=False, buttons=["download"], scale=4)
                with gr.Column(scale=1, min_width=160):
                    button, download = gr.Button(action), gr.DownloadButton("Download MIDI")
        return card, roll, sound, download, button

    def _wire(self) -> None:
        shown = [self.status, self.track, self.upload]
        shown += [part for card in self.cards for part in card[:4]]
        quiet: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}

        def on(event: Callable[..., Any], change: Callable[..., None], *inputs: Any) -> None:
            event(partial(self._changed, change), [self.workspace, *inputs], shown, **quiet)

        on(self.upload.upload, lambda workspace, path: workspace.open(Path(path)), self.upload)
        on(self.example.click, lambda workspace: workspace.open(EXAMPLE))
        on(self.cards[0][-1].click, Workspace.undo)
        for number, card in enumerate(self.cards[1:]):
            on(card[-1].click, partial(Workspace.keep, number=number))
        request = [self.mode, self.model, self.seconds, self.start, self.stop, self.track]
        request += [self.temperature_scale, self.count]
        # Tabs take turns at composing, since one already uses the cores.
        self.go.click(
            partial(self._busy, True), self.workspace, [self.go, self.cancel], **quiet
        ).then(
            self._compose,
            [self.workspace, *request],
            shown,
            show_progress_on=self.status,
            api_visibility="private",
        ).then(partial(self._busy, False), self.workspace, [self.go, self.cancel], **quiet)
        self.cancel.click(
            lambda workspace: setattr(workspace, "cancelled", True), self.workspace, **quiet
        )
        self.mode.change(self._mode, self.mode, [self.seconds, self.track, self.span], **quiet)
        listed = lambda: gr.update(choices=models(self.folders))  # noqa: E731
        self.blocks.load(listed, None, self.model, **quiet)

    @staticmethod
    def _mode(mode: str) -> list[Any]:
        return [gr.update(visible=mode == each) for each in MODES]

    @staticmethod
    def _busy(busy: bool, workspace: Workspace) -> tuple[Any, Any]:
        workspace.cancelled = False
        return gr.update(interactive=not busy), gr.update(interactive=busy)

    def _changed(
        self, change: Callable[..., None], workspace: Workspace, *inputs: Any
    ) -> Iterator[Updates]:
        """Show the song after a change to it. Its sound, which takes longest, comes last."""
        try:
            change(workspace, *inputs)
        except MusicTransformerError as error:
            yield {self.status: _sentence(error), self.upload: None}
            return
        updates: Updates = {card[0]: gr.update(visible=_HIDDEN) for card in self.cards}
        updates |= {self.upload: None, self.track: gr.update(choices=[], value=None)}
        if (song := workspace.song) is None:
            yield updates | {self.status: "No song is open."}
            return
        names, melody = part_names(song.piece), melody_part(song.piece)
        choices = [(f"{index + 1} {name[:60]}", index + 1) for index, name in names.items()]
        suggested = next(iter(names), None) if melody is None else melody
        chosen = None if suggested is None else suggested + 1
        card, roll, sound, download, _ = self.cards[0]
        yield updates | {
            self.status: f"{song.name}: {len(song.piece):,} notes in {song.piece.duration:.1f} s",
            self.track: gr.update(choices=choices, value=chosen),
            card: gr.update(visible=True),
            roll: self.media.roll(song),
            sound: None,
            download: self.media.midi(song.name, song.data),
        }
        heard = self.media.sound(song, (id(workspace), 0))
        if song is workspace.song:
            yield {sound: heard}

    def _compose(
        self,
        workspace: Workspace,
        mode: str,
        model: str,
        seconds: float,
        start: float,
        stop: float,
        track: int,
        temperature_scale: float,
        count: int,
        progress: gr.Progress = _PROGRESS,
    ) -> Iterator[Updates]:
        shown = -1.0

        def show_progress(share: float) -> None:
            nonlocal shown
            if share >= shown + _PROGRESS_STEP:
                progress(shown := share, "Composing")

        try:
            show_progress(0)
            workspace.compose(
                Request(mode, model, seconds, start, stop, track, temperature_scale, int(count)),
                show_progress,
            )
        except MusicTransformerError as error:
            yield {self.status: _sentence(error)}
            return
        results, name = (
            workspace.variations,
            workspace.song.name if workspace.song else "composition",
        )
        updates: Updates = {card[0]: gr.update(visible=_HIDDEN) for card in self.cards[1:]}
        for n, (result, card) in enumerate(zip(results, self.cards[1:], strict=False), 1):
            values = gr.update(visible=True), self.media.roll(result), None
            updates |= dict(
                zip(card, (*values, self.media.midi(f"{name}-{n}", result.data)), strict=False)
            )
        status = f"Composed by {results[0].model}, seed {results[0].seed}"
        if mode == REWRITE and results[0].model == "band":
            status += ". This model cannot see past the span, so listen to the way out of it"
        yield updates | {self.status: status}
        for n, result in enumerate(results, 1):
            yield {self.cards[n][2]: self.media.sound(result, (id(workspace), n))}
