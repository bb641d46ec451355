import runpy

import pytest
from making import ROOT

from music_transformer import MusicTransformerError

build = runpy.run_path(str(ROOT / "scripts" / "build_partner_data.py"))["build"]


def test_the_partners_data_has_no_held_out_piece_and_replaces_nothing(tmp_path):
    rows = ["split,midi_filename", "validation,v.midi", "test,t.midi"]
    rows += [f"train,p{number}.midi" for number in range(9)]
    (tmp_path / "maestro-v3.0.0.csv").write_text("\n".join(rows))
    for name in ["001.mid", "809.mid", "810.mid", "860.mid", *(row.split(",")[1] for row in rows)]:
        (tmp_path / name).write_text(name)
    build(out := tmp_path / "out", tmp_path, tmp_path)
    copied = sorted(file.read_text() for file in out.iterdir())
    assert copied == ["001.mid", "809.mid", "p0.midi", "p8.midi"]
    with pytest.raises(MusicTransformerError, match="exists already"):
        build(out, tmp_path, tmp_path)
