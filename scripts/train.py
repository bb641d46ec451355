"""The same as `music-transformer train`. Run it with --help."""

from music_transformer.cli.main import run

if __name__ == "__main__":
    raise SystemExit(run("train"))
