import numpy as np

from music_transformer import ChoraleTokenizer, Piece
from music_transformer.tokens.chorale.codec import REST, from_grid

tokenizer = ChoraleTokenizer()
GRID = np.array([[72, 67, 64, 48], [72, 67, 69, 48], [REST, 67, 67, 43], [74, REST, 59, 43]])


def test_tokens_are_the_four_voices_at_each_sixteenth_even_where_they_cross():
    assert tokenizer.encode(from_grid(GRID)).tolist() == GRID.ravel().tolist()


def test_a_repeated_pitch_decodes_as_one_note():
    piece = tokenizer.decode(GRID.ravel())
    assert piece.end[piece.part == 1].tolist() == [0.375]


def test_the_grid_follows_the_tempo_and_one_part_is_shared_out_by_height():
    chords = Piece.of([40, 50, 55, 60, 70, 45, 65], [0] * 5 + [0.5] * 2, [0.25] * 5 + [0.75] * 2)
    grid = tokenizer.encode(chords.at_tempo(1.3)).reshape(-1, 4).tolist()
    assert grid == [[70, 60, 55, 40], [REST] * 4, [65, REST, REST, 45]]


def test_marks_give_time_pitch_and_voice_whole_or_stepped():
    ids = np.append(tokenizer.start, GRID)[None]
    whole, state = tokenizer.state().read(ids), tokenizer.state()
    assert whole["marks"][0, 4:7].tolist() == [[0, 48, 3], [1, 72, 0], [1, 67, 1]]
    assert np.flatnonzero(whole["allowed"][0, :, tokenizer.end]).tolist() == [0, 4, 8, 12, 16]
    for t in range(ids.shape[1]):
        for name, value in state.read(ids[:, t : t + 1]).items():
            assert np.array_equal(value[:, 0], whole[name][:, t]), (name, t)
