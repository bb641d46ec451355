import pytest

from music_transformer import MusicTransformerError
from music_transformer.cli.settings import Choices, presets, read_config, sweep
from music_transformer.config import Config


def test_a_preset_builds_on_another_and_an_override_wins():
    config = read_config(["model=paper_jsb_pitch_time", "model.layers=2", "training=adamw"])
    model = config.model
    assert (model.layers, model.width, model.max_distance, model.note_state) == (2, 512, 256, False)
    assert model.voice_labels and config.tokenizer.name == "chorale"
    assert (config.training.optimizer, config.training.segment) == ("adamw", 2560)


@pytest.mark.parametrize("group", ["tokenizer", "data", "training"])
def test_each_file_of_a_group_gives_a_config_of_its_own(group):
    assert len({read_config([f"{group}={name}"]) for name in presets(group)}) == len(presets(group))


def test_choices_leave_the_rest_to_whatever_defaults_are_given():
    choices = Choices(["model.feed_forward=${model.width}", "training.steps=null"], False)
    for width in (64, 96):
        defaults = Config.from_dict({"model": {"width": width}, "training": {"steps": 5}})
        config = choices.over(defaults)
        assert (config.model.width, config.model.feed_forward) == (width, width)
        assert config.training.steps is None


def test_a_sweep_is_every_combination():
    jobs = sweep(["model=tiny,small", "training.steps=5", "training.seed=range(2)"])
    assert len(jobs) == 4 and jobs[-1] == ["model=small", "training.steps=5", "training.seed=1"]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model.layrs=2", "choose from layers, width"),
        ("modle=tiny", "choose from model, tokenizer"),
        ("model=tinny", "choose from band"),
        ("model.norm=before", "choose from pre, post, none"),
        ("model.layers=two", "whole number"),
        ("model.layers=0", "at least 1"),
        ("model.gates=1", "true or false"),
        ("training.minutes=nan", "at least"),
        ("model.layers=1,2", "need -m"),
        ("model.layers=[", "cannot read"),
        ("song.mid", "not key=value"),
        ("model.heads=5", "multiple of model.heads"),
        ("model.bidirectional=true", "its own answers"),
        ("model.voice_labels=true", "tokenizer=chorale"),
        ("model=paper_jsb_labels tokenizer=performance", "tokenizer=chorale"),
        ("model.relative_pitch_time=true", "tokenizer=chorale"),
        ("model.attention=absolute model.max_distance=8", "attention=relative"),
        ("model.max_distance=5000", "less than model.window"),
        ("model.local_block=7", "twice"),
        ("model.positions=none model.concatenate_positions=true", "needs positions"),
        ("model.window=4096", "training.memory=true"),
        ("data=maestro tokenizer=chorale", "grid"),
        ("tokenizer.bpe=100", "needs tokenizer=remi"),
        ("tokenizer=remi tokenizer.given=true", "needs tokenizer=performance"),
        ("training.device=cpu training.fused_attention=true", "needs CUDA"),
    ],
)
def test_what_cannot_work_is_refused_when_the_config_is_read(overrides, cause):
    with pytest.raises(MusicTransformerError, match=cause) as refusal:
        read_config(overrides.split())
    assert "\n" not in str(refusal.value)
