"""Serving the page to this machine alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MAX_BYTES
from music_transformer.studio.media import MediaFiles

_HOST = "127.0.0.1"


@contextmanager
def serve(folders: list[Path], port: int | None = None, browser: bool = False) -> Iterator[str]:
    """Gives the address. Only one new folder is served, and it is deleted at the end."""
    with TemporaryDirectory(prefix="music-transformer-") as root:
        # Gradio reads these as it is imported. None of the user's own may open the page wider.
        for name in [name for name in os.environ if name.startswith("GRADIO_")]:
            del os.environ[name]
        os.environ.update(GRADIO_TEMP_DIR=root, GRADIO_ANALYTICS_ENABLED="False")
        import gradio as gr
        from starlette.middleware import Middleware
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from music_transformer.studio.page import Page

        blocks = Page(MediaFiles(Path(root)), folders).blocks
        # Another site cannot reach the page by pointing its own name at this machine.
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])
        try:
            _, address, _ = blocks.launch(
                server_name=_HOST,
                server_port=port,
                inbrowser=browser,
                share=False,
                quiet=True,
                prevent_thread_lock=True,
                max_file_size=MAX_BYTES,
                footer_links=[],
                css=".roll { border: 0 !important }",
                run_history=False,
                enable_monitoring=False,
                app_kwargs={"middleware": [hosts]},
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            )
        except OSError as error:
            raise MusicTransformerError(f"port {port} is in use: choose another") from error
        try:
            yield address
        finally:
            blocks.close(verbose=False)
