"""Stored checkpoints hold rows, not names. If a pin here fails, they would be misread."""

import numpy as np
import pytest
from making import band_bytes

from music_transformer import read_midi
from music_transformer.config import TokenizerConfig
from music_transformer.tokens import stream_tokenizer
from music_transformer.tokens.cells import features as cells
from music_transformer.tokens.chorale import features as chorale
from music_transformer.tokens.features import FeatureTable
from music_transformer.tokens.miditok import features as miditok
from music_transformer.tokens.performance import attributes, given_features
from music_transformer.tokens.performance import features as performance

GIVEN = TokenizerConfig("performance", echo=True, given=True)
CHORALE = TokenizerConfig("chorale", echo=True)
REMI = TokenizerConfig("remi", echo=True)

# Each feature's first row, and the row after the last. The heads of a note's touch share a table.
PINS = {
    "performance labels": """
        velocity=0 last_pitch=32 last_interval=160 wait=257 pitch_echo_likeness=418
        pitch_echo_next_interval=434 pitch_echo_next_velocity_change=507 pitch_echo_wait_to_next=532
        pitch_echo_wait_to_next_chord=564 pitch_echo_next_pitch=596 interval_echo_likeness=724
        interval_echo_next_interval=740 interval_echo_next_velocity_change=813
        interval_echo_wait_to_next=838 interval_echo_wait_to_next_chord=870
        interval_echo_next_pitch=902 next_wait=1030 next_pitch=1100 reference_pitch=1485
        reference_degree=1870 pulses_to_next=1907 steps_off_pulse=1948 pulse_and_steadiness=1966
        harmony_0_to_2=2003 harmony_3_to_5=2068 harmony_6_to_8=2133 harmony_9_to_11=2198
        own_last_degree=2263 own_lowest_degree=2276 own_degrees_0_to_5=2289 own_degrees_6_to_11=2354
        END=2419
    """,
    "performance buckets": """
        nothing=0 on_interval=1 on_recency=98 off_length=153 off_rank=208 shift_wait=233
        velocity_change=394 pitch_echo_on_neighbour=457 pitch_echo_off_neighbour=522
        pitch_echo_shift_ratio=535 pitch_echo_velocity_miss=568 interval_echo_on_neighbour=593
        interval_echo_off_neighbour=658 interval_echo_shift_ratio=671
        interval_echo_velocity_miss=704 on_class_distance=729 on_reference_interval=753
        on_degree=923 on_next_interval=935 off_class_distance=947 off_degree=971
        shift_miss_of_next=983 shift_miss_of_pulse=1000 shift_pulses=1068 shift_pulses_to_next=1081
        velocity_miss_of_next=1121 nothing_given=1146 END=1147
    """,
    "attributes": """
        coming_density=0 coming_in_scale=13 coming_register=27 coming_loudness=42
        coming_polyphony=53 coming_variety=63 END=73
    """,
    "given notes": """
        pitch=0 degree=128 length=140 role_and_velocity=163 time_ahead=259 pulses_ahead=305 END=345
    """,
    "chorale labels": """
        place_in_bar=0 own_last_pitch=64 pitch_echo_likeness=193 interval_echo_likeness=209
        soprano_echo_likeness=225 own_echo_likeness=241 own_held_for=257 pitch_echo_move=278
        interval_echo_move=303 soprano_echo_move=328 own_echo_move=353 back_1_move=378
        back_2_move=403 back_3_move=428 own_last_move=453 back_1_degree=478 back_2_degree=530
        back_3_degree=582 back_4_degree=634 back_1_above_own=686 back_2_above_own=738
        back_3_above_own=790 END=842
    """,
    "chorale buckets": """
        interval_from_own_last=0 interval_from_last_token=50 pitch_echo_expects=100
        interval_echo_expects=117 soprano_echo_expects=134 own_echo_expects=151 class_recency=168
        own_pitch_recency=189 degree=210 above_back_2=262 above_back_3=314 END=366
    """,
    "remi labels": """
        place_in_bar=0 step_in_beat=192 instrument=216 last_pitch=345 token_echo_likeness=473
        token_echo_expects=505 interval_echo_likeness=1498 interval_echo_expects=1530 END=2523
    """,
    "remi buckets": """
        nothing=0 echo_votes=1 recency=57 pitch_interval=435 pitch_class_recency=484 time_move=511
        END=608
    """,
    "cell labels": """
        instrument=0 family=130 rank=148 parts_left=181 register=193 step_kind=210 last_choice=213
        bar_of_four=235 bar_of_sixteen=239 bars_so_far=255 bar_length=263 tempo=313
        since_line_up_changed=325 since_played=358 since_new=367 times_in_a_row=385 last_slot=395
        last_pitch=468 last_length=597 last_velocity=630 best_candidate=663 alike_score=695
        shape_score=712 twin_score=729 expected_slot=746 expected_pitch=819 chord=948
        next_chord=1045 fixed_parts=1142 until_known=1147 role=1165 novelty=1170 density=1176
        ending=1193 key=1202 chords_are_heard=1227 END=1229
    """,
    "cell vectors": """
        key_profile=0 others_harmony=12 others_rhythm=84 next_bar_harmony=108 last_cell_harmony=120
        last_cell_rhythm=192 END=216
    """,
    "choice told": "different_cells=0 END=8",
    "choice scored": """
        distance=0 own_past=57 others_now=129 others_before=165 others_after=201 chords=237
        chord_fit=273 clashes=303 size=327 uses=375 END=399
    """,
    "position told": "notes_at_last_slot=0 END=8",
    "position scored": """
        in_alike=0 in_shape=13 in_latest=26 in_twin=39 gap=52 legato=127 others=187 habit=219
        after_same_pitches=251 after_same_rhythm=285 in_all_cells=319 still_same=353 END=359
    """,
    "pitch told": "slot=0 notes_at_slot=72 references=78 chord=94 lowest_class=191 END=204",
    "pitch scored": """
        in_alike=0 in_shape=18 in_latest=36 in_twin=54 interval=72 others_now=171 others_soon=219
        habit=251 key_profile=267 chord_degree=287 key_degree=384 recent=434 after_same_pitches=452
        after_same_intervals=486 under_same_chord=520 in_all_cells=554 still_same=588 END=594
    """,
    "chord told": "slot=0 references=72 END=88",
    "chord scored": """
        in_alike=0 in_shape=4 in_latest=8 in_twin=12 motion=16 next_motion=66 key_profile=79
        key_degree=91 fit_of_beat=140 fit_of_half_bar=161 lowest_degree=182 habit=195
        after_same_pitches=211 in_all_cells=245 still_same=279 END=285
    """,
    "length told": "slot=0 pitch=72 length=200 in_chord=233 references=235 END=251",
    "length scored": """
        in_alike=0 in_shape=14 in_latest=28 in_twin=42 last_note=56 last_on_key=91 habit=105
        context=114 END=150
    """,
}
TABLES = {
    "performance labels": performance.label_table(GIVEN),
    "performance buckets": performance.bucket_table(GIVEN),
    "attributes": attributes.LABELS,
    "given notes": given_features.NOTE_FEATURES,
    "chorale labels": chorale.label_table(CHORALE),
    "chorale buckets": chorale.bucket_table(CHORALE),
    "remi labels": miditok.label_table(REMI),
    "remi buckets": miditok.bucket_table(REMI),
    "cell labels": cells.LABELS,
    "cell vectors": cells.VECTORS,
    **{f"{name} told": head.told for name, head in cells.HEADS.items()},
    **{f"{name} scored": head.scored for name, head in cells.HEADS.items()},
}


@pytest.mark.parametrize("name", PINS)
def test_every_feature_keeps_its_name_and_its_rows(name):
    table = TABLES[name]
    rows = table.starts | {"END": table.size}
    assert [f"{feature}={row}" for feature, row in rows.items()] == PINS[name].split()


@pytest.mark.parametrize(
    ("settings", "labels", "buckets"),
    [
        ({}, 418, 457),
        ({"echo": True}, 1030, 729),
        ({"echo": True, "attributes": True}, 1103, 729),
        ({"name": "chorale"}, 193, 100),
        ({"name": "remi"}, 2523, 608),
        ({"name": "tsd"}, 2225, 608),
        ({"name": "midilike"}, 2457, 608),
    ],
)
def test_the_other_stored_settings_keep_their_sizes(settings, labels, buckets):
    layout = stream_tokenizer(TokenizerConfig(**settings)).layout
    assert (layout.labels, layout.buckets) == (labels, buckets)


@pytest.mark.parametrize("config", [GIVEN, CHORALE, REMI], ids=lambda config: config.name)
def test_each_label_stays_within_its_own_rows(config):
    tokenizer = stream_tokenizer(config)
    ids = np.append(tokenizer.start, tokenizer.encode(read_midi(band_bytes())))
    state = tokenizer.state()
    table = performance.label_table(config) if config is GIVEN else state.label_table
    values = state.read(ids[None])["labels"] - list(table.starts.values())
    assert (values >= 0).all()
    assert (values < list(table.sizes.values())).all()


def test_the_rows_of_attributes_come_before_those_of_given_notes():
    table = performance.label_table(TokenizerConfig(echo=True, attributes=True, given=True))
    assert (table["coming_density"], table["next_wait"]) == (1030, 1103)


def test_rows_follow_the_table_and_not_the_order_of_the_values():
    table = FeatureTable(a=3) + FeatureTable(b=5).unused() + FeatureTable(c=2)
    values = {"c": np.array([1, 0]), "other": np.array([9, 9]), "a": np.array([2, 1])}
    assert table.rows(values).tolist() == [[2, 9], [1, 8]]
    assert table.size == 10
