import multiprocessing
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import pytest
import torch
from making import CLEAN, GIVEN, ROOT, SMALL, shaken, small_config, tune_bytes, untrained
from safetensors.torch import load_file
from torch.testing import assert_close

from music_transformer import Composer, MusicTransformerError, PerformanceTokenizer, read_midi
from music_transformer.checkpoint import Checkpoint
from music_transformer.datasets.packing import open_corpus
from music_transformer.evaluation.loss import excerpt, token_losses
from music_transformer.hardware import choose_precision
from music_transformer.nn import MusicTransformer
from music_transformer.tokens.performance.given import Given
from music_transformer.training.loader import load_batches
from music_transformer.training.loop import train
from music_transformer.training.optimizer import Muon, make_optimizers, orthogonalised, rate_share
from music_transformer.training.ranks import Ranks
from music_transformer.training.schemes import new_batches, new_validation
from music_transformer.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def tunes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tunes")
    for seed in range(5):
        (folder / f"{seed}.mid").write_bytes(tune_bytes(seed))
    return folder


def reports(songs, device=CPU, **training):
    config = small_config(training={"steps": 60, "validations": 3} | training)
    corpus = open_corpus(config.data, config.tokenizer, songs)
    return list(train(config, corpus, Trainer(config, device, Ranks())))


def batches_of(songs, config, rank, count):
    corpus = open_corpus(config.data, config.tokenizer, songs)
    batches = new_batches(config, corpus, range(len(corpus)), (0, rank))
    return list(islice(load_batches(batches, CPU), count))


def gradients_of_one_process(config, batches):
    trainer = Trainer(config, CPU, Ranks())
    torch.manual_seed(0)
    shaken(trainer.model)
    trainer.gradients(batches)
    return {name: parameter.grad for name, parameter in trainer.model.named_parameters()}


def joined(batches):
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}


def assert_learns(found):
    losses = [report.validation_loss for report in found if report.validation_loss]
    assert found[-1].state.step == 60 and len(losses) >= 3 and losses[-1] < min(losses[0], 3.5)
    kept = [report.checkpoint for report in found if report.checkpoint][-1]
    assert kept.facts["validation_loss"] == min(losses)


WITH_MEMORY = {"memory": True, "segment": 8, "batch_size": 8}  # longer rows overfit these tunes


@pytest.mark.parametrize(
    "training",
    [{}, WITH_MEMORY, {"optimizer": "adamw", "workers": 1}]
    + [{"precision": "bf16"}, {"precision": "fp16", "accumulate": 2}],
    ids=str,
)
def test_training_lowers_the_validation_loss(tunes, training):
    assert_learns(reports(tunes, **training))


@pytest.mark.cuda
@pytest.mark.parametrize(
    "training",
    [{}, {"precision": "fp16"}, WITH_MEMORY, {"compile": True}, {"fused_attention": True}],
    ids=str,
)
def test_training_on_cuda_lowers_the_validation_loss(tunes, training):
    assert_learns(reports(tunes, torch.device("cuda"), **{"precision": "auto"} | training))


ON_CUDA = {}, {"precision": "fp16"}, {"compile": True}, {"fused_attention": True}


@pytest.mark.parametrize(
    ("device", "training"),
    [
        ("cpu", {"precision": "bf16", "workers": 1}),
        *(pytest.param("cuda", training, marks=pytest.mark.cuda) for training in ON_CUDA),
    ],
    ids=str,
)
def test_training_on_cells_lowers_the_validation_loss(grooves, device, training):
    short = {"steps": 40, "batch_size": 4, "validation_tokens": 512, "precision": "auto"}
    config = small_config("cells", training=short | training)
    corpus = open_corpus(config.data, config.tokenizer, grooves)
    trainer = Trainer(config, torch.device(device), Ranks())
    untrained_loss, _ = new_validation(config, corpus).loss(trainer)
    *_, last = train(config, corpus, trainer)
    assert last.validation_loss < 0.75 * untrained_loss


def test_a_head_that_is_asked_nothing_still_gets_a_gradient():
    """DistributedDataParallel would otherwise wait for it."""
    config = small_config("cells", training={"segment": 2}, window=2)
    batch = next(
        batch for batch in batches_of(CLEAN, config, 0, 40) if not len(batch["pitch.step"])
    )
    gradients = gradients_of_one_process(config, [batch])
    assert all(gradient.isfinite().all() for gradient in gradients.values())
    assert not gradients["heads.pitch.output.weight"].any()


def test_calibration_is_in_the_weights_that_are_kept(songs):
    training = {"steps": 150, "validations": 1, "muon_rate": 0.05, "adam_rate": 0.03}
    config = small_config(training=training | {"calibrate": True}, data={"transpose": 0})
    corpus = open_corpus(config.data, config.tokenizer, songs)
    found = list(train(config, corpus, Trainer(config, CPU, Ranks())))
    kept = [report.checkpoint for report in found if report.checkpoint][-1]
    composer = Composer(kept)
    ids = composer.tokenizer.unpack(corpus[corpus.split(0.1)[1][0]])
    loss = -composer.log_probs(ids)[range(len(ids)), ids].mean()
    assert kept.facts["temperature"] > 1
    assert loss == pytest.approx(kept.facts["validation_loss"], abs=1e-4)


def test_the_average_weighs_recent_steps_most(songs):
    config = small_config(training={"average": 0.5})
    trainer, seen = Trainer(config, CPU, Ranks()), []
    for batch in batches_of(songs, config, 0, 3):
        trainer.step([batch], 0.2)
        seen.append(trainer.model.head.bias.detach().clone())
    assert_close(trainer.result.head.bias, (seen[0] + 2 * seen[1] + 3 * seen[2]) / 6)


def test_a_model_with_an_encoder_begins_as_the_one_that_it_starts_from():
    start = untrained(tokenizer={"echo": True})
    grown = small_config(GIVEN)
    begun = Checkpoint.of(Trainer(grown, CPU, Ranks(), start).model, grown)
    ids = Composer(start).tokenizer.encode(read_midi(CLEAN))
    state = PerformanceTokenizer(**GIVEN).state(Given.melody(read_midi(CLEAN)))
    shown = excerpt(grown, ids, 0, state)
    wanted = -Composer(start).log_probs(ids)[range(len(ids)), ids]
    assert_close(token_losses(begun.build(), shown).astype("float32"), wanted)
    with pytest.raises(MusicTransformerError, match="another shape"):
        Trainer(small_config(width=16), CPU, Ranks(), start)


def test_a_seed_repeats_a_run(songs):
    first, again = (reports(songs, steps=6)[-1].validation_loss for _ in range(2))
    assert first == again != reports(songs, steps=6, seed=1)[-1].validation_loss


def test_a_step_that_fails_leaves_no_worker_behind(songs, monkeypatch):
    monkeypatch.setattr(Trainer, "step", lambda *_: 1 / 0)
    before = set(multiprocessing.active_children())
    with pytest.raises(ZeroDivisionError) as failure:  # its traceback keeps the frames alive
        reports(songs, workers=1)
    assert set(multiprocessing.active_children()) <= before, failure


def test_a_loss_that_is_not_finite_stops_the_run(songs):
    with pytest.raises(MusicTransformerError, match="not finite"):
        reports(songs, muon_rate=1e30)


@pytest.mark.parametrize("name", ["tokens.weight", "stack.blocks.0.attention.qkv.weight"])
def test_an_fp16_overflow_damages_no_weight(songs, name):
    config = small_config(training={"precision": "fp16"})
    trainer = Trainer(config, CPU, Ranks())
    trainer.model.get_parameter(name).register_hook(lambda gradient: gradient * torch.nan)
    scale = trainer.scaler.get_scale()
    trainer.step(batches_of(songs, config, 0, 1), 0.5)
    assert all(parameter.isfinite().all() for parameter in trainer.model.parameters())
    assert trainer.scaler.get_scale() < scale


def test_accumulated_gradients_equal_those_of_the_joint_batch(songs):
    config = small_config()
    batches = batches_of(songs, config, 0, 3)
    assert_close(*(gradients_of_one_process(config, b) for b in (batches, [joined(batches)])))


@pytest.mark.parametrize("shape", [(64, 256), (192, 64)])
@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_orthogonalising_levels_the_singular_values_and_inflates_no_noise(shape, precision):
    left, _, right = torch.linalg.svd(torch.randn(2, *shape), full_matrices=False)
    values = torch.stack([torch.logspace(0, -1.3, 64), torch.eye(64)[0]])  # the second has rank 1
    found = orthogonalised((1e-4 * left * values[:, None] @ right).to(precision)).float()
    assert torch.linalg.matrix_norm(found[0] - left[0] @ right[0], 2) < 0.3
    assert 0.7 < found[1].norm() < 1.4


def test_muon_takes_the_steps_of_pytorchs_but_for_the_orthogonalising(monkeypatch):
    monkeypatch.setattr(
        "torch.optim._muon._zeropower_via_newtonschulz", lambda x, *_: orthogonalised(x[None])[0]
    )
    ours = [torch.randn(shape) for shape in ((16, 48), (16, 48), (48, 16))]
    start, theirs = [m.clone() for m in ours], [m.clone() for m in ours]
    optimizers = Muon(ours, 0.1, 0.05, torch.float32), torch.optim.Muon(theirs, 0.1, 0.05)
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for one, other, before in zip(ours, theirs, start, strict=True):
        assert (one - other).norm() < 1e-3 * (other - before).norm()


@pytest.mark.parametrize("attention", ["relative", "absolute"])
def test_muon_moves_each_heads_part_as_if_it_were_a_matrix_of_its_own(attention):
    config = small_config(attention=attention, feed_forward=96)
    model = MusicTransformer(config.model, PerformanceTokenizer().layout)
    block, size = model.stack.blocks[0], config.model.width // config.model.heads
    cuts = dict.fromkeys(block.attention.children(), (size, 0))
    cuts |= {block.attention.output: (size, 1), block.fc[0]: (config.model.width // 2, 1)}
    for parameter in model.parameters():
        parameter.data.zero_()
        parameter.grad = torch.randn_like(parameter)
    wanted = {
        layer: torch.cat(
            [orthogonalised(x[None])[0] for x in layer.weight.grad.split(*cut)], cut[1]
        )
        for layer, cut in cuts.items()
    }
    make_optimizers(model, config.training, torch.float32)[1].step()
    for layer, direction in wanted.items():
        step = -layer.weight / config.training.muon_rate
        assert torch.cosine_similarity(step.flatten(), direction.flatten(), 0) > 0.999
        assert 0.7 < step.square().sum(1).mean() < 1.3


def test_the_rate_rises_stays_and_falls_to_zero():
    config = replace(small_config().training, warmup_share=0.1, decay_share=0.5)
    assert [rate_share(config, p) for p in (0.05, 0.3, 0.75, 1)] == pytest.approx([0.5, 1, 0.5, 0])


@pytest.mark.parametrize(("has_it", "wanted"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_gets_bf16_only_if_it_has_it(monkeypatch, has_it, wanted):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    assert choose_precision("auto", CPU) == wanted


def torchrun(*arguments):
    launch = (
        "--nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
    )
    command = [sys.executable, "-m", "torch.distributed.run", *launch.split(), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{ROOT / 'tests'}")


def test_two_processes_get_the_gradients_of_one_on_all_batches(songs, grooves, tmp_path, loopback):
    torchrun(ROOT / "tests" / "training" / "two_ranks.py", songs, grooves, tmp_path)

    stream = small_config(training={"memory": True})
    first, second = (batches_of(songs, stream, rank, 2) for rank in (0, 1))
    assert not torch.equal(first[0]["ids"], second[0]["ids"])
    joint = [joined(pair) for pair in zip(first, second, strict=True)]

    cells = small_config("cells", training={"segment": 2}, window=2)
    short = [batch for rank in (0, 1) for batch in batches_of(grooves, cells, rank, 2)]
    assert any(not len(rows) for batch in short for rows in batch.values())  # a head is not asked

    for config, batches in ((stream, joint), (cells, short)):
        wanted = gradients_of_one_process(config, batches)
        for rank in (0, 1):
            assert_close(load_file(tmp_path / f"{config.tokenizer.name}-{rank}"), wanted)


def test_two_processes_end_a_time_budget_together_and_one_writes(songs, tmp_path, loopback):
    settings = [f"model.{key}={value}" for key, value in SMALL.items()] + ["training.device=cpu"]
    arguments = "--data", songs, "--out", tmp_path / "run", "--minutes", 0.03, *settings
    printed = torchrun(ROOT / "scripts" / "train.py", *arguments, "-m", "training.seed=0,1")
    assert printed.count("Kept the weights") == 2
    facts = Checkpoint.load(tmp_path / "run" / "1").facts
    assert facts["tokens"] == facts["step"] * 2 * 8 * 256
