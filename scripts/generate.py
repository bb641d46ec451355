"""The same as `music-transformer generate`. Run it with --help."""

from music_transformer.cli.main import run

if __name__ == "__main__":
    raise SystemExit(run("generate"))
