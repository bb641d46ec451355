"""The same as `music-transformer evaluate`. Run it with --help."""

from music_transformer.cli.main import run

if __name__ == "__main__":
    raise SystemExit(run("evaluate"))
