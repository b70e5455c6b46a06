"""What `compare` ranks by, and when it says that this is a guess."""

import contextlib

import chainer_tb

import pytest

from tests.support.command import command, write_log
from tests.support.training import caught

COCO = "val/main/map/iou=0.50:0.95/area=all/max_dets=100"


def write(folder, keys, value=1):
    write_log(folder / "log", [{"iteration": 1, **dict.fromkeys(keys.split(), value)}])


@pytest.mark.parametrize(
    ("keys", "direction"),
    [
        ("val/main/accuracy val/main/loss main/accuracy val/main/accuracy/max val/top5_acc", "max"),
        ("validation/main/loss main/accuracy validation/main/loss/kl", "min"),
        ("main/accuracy main/loss epoch", "max"),
        ("main/loss main/loss/min main/loss/mean main/loss_scale l1/W/data/mean", "min"),
        ("holdout/main/loss main/accuracy", "min"),
        ("val_acc test_acc train_acc", "max"),
        ("Loss/test Loss/train", "min"),
        ("validation/main/map main/loss validation/main/ap/cat", "max"),
        (f"{COCO} {COCO.replace(':0.95', '')} {COCO.replace('all', 'small')} main/loss", "max"),
        ("val/main/miou val/main/iou/road val/main/pixel_accuracy val/main/loss", "max"),
        ("val_mean_iou val_accuracy", "max"),
        ("bleu main/loss main/perp validation/main/perp", "max"),
        ("val_perplexity main/loss", "min"),
        ("validation/main/bpc main/loss", "min"),
        ("test/a/error a/loss train/a/error", "min"),
        ("val/top1 val/top5_accuracy val/loss", "max"),
        ("inception_mean gen/loss dis/loss inception_std", "max"),
        ("FID loss_gen loss_dis inception_score dis/accuracy", "min"),
        ("eval/mean agent/average_loss eval/max eval/stdev", "max"),
        ("mean median stdev max min average_loss average_q", "max"),
        ("episode_reward episode_reward_std loss", "max"),
        ("validation/main/loss_dice main/loss_dice", "min"),
        ("reward critic_loss actor_loss", "max"),
        ("val_logloss train_loss val_time", "min"),
        ("val_RMSELoss train_loss", "min"),
        ("val_cross_entropy train_accuracy entropy", "min"),
    ],
)
def test_the_default_is_the_first_of_these_keys_and_is_no_guess(out, keys, direction):
    write(out, keys)
    assert chainer_tb.compare(out).attrs == {"by": keys.split()[0], "direction": direction}


def test_the_direction_follows_from_the_name(out):
    lower = (
        "val_perplexity main/top1_error valLoss accuracy_net/loss dev/WER main/loss/iou bpc "
        "fid_score reward_prediction_error lossD main/loss/max step_time dice_loss "
        "val/brier_score val_fpr_at_95_recall errorAtRecall"
    )
    higher = "validation/main/mAP main/miou loss_net/f1 val_mIoU f1_score losses/accuracy AUROC"
    higher += " recall_at_5 precision@1 f1_macro accuracy_top5 val/ap/cat val/score rouge_l"
    write(out, f"{lower} {higher}")
    for keys, direction in (lower, "min"), (higher, "max"):
        found = {key: chainer_tb.compare(out, key).attrs["direction"] for key in keys.split()}
        assert found == dict.fromkeys(keys.split(), direction)


@pytest.mark.parametrize("key", ["val_zorp", "lossless_ratio", "mean", "neg_elbo", "loss_scale"])
def test_an_unknown_direction_is_said(out, key):
    write(out, key)
    with caught() as messages:
        assert chainer_tb.compare(out, key).attrs["direction"] == "max"
        chainer_tb.compare(out, key, direction="min")
    assert len(messages) == 1 and key in messages[0] and 'direction="min"' in messages[0]
    assert "--direction min" in command("compare", out, "--by", key)[2][-1]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("gen/loss dis/loss", "GAN"),
        ("lossD lossG", "GAN"),
        ("loss loss_gen loss_real", "GAN"),
        ("accuracy d_loss g_loss", "GAN"),
        ("val/gen/loss dis/loss", "GAN"),
        ("val/a/accuracy val/b/accuracy", "equally well"),
        ("main/loss validation/main/zorp", "unknown meaning"),
    ],
)
def test_a_guess_names_the_candidates_and_the_flag(out, keys, reason):
    write(out, keys)
    with caught() as messages:
        chainer_tb.compare(out)
        chainer_tb.compare(out, keys.split()[0])
    status, _, (warning,) = command("compare", out)
    assert status == 0 and "--by KEY" in warning and len(messages) == 1 and "by=" in messages[0]
    for text in warning, messages[0]:
        assert reason in text and all(repr(key) in text for key in keys.split())


@pytest.mark.parametrize(
    "key",
    [
        "val/anomaly_score",
        "val/accuracy_drop",
        "val/accuracy_zorp",
        "val/1-accuracy",
        "val/one_minus_dice",
        "val/zorp@95recall",
        "val/fpr95_recall",
        "val/loss_improvement",
    ],
)
def test_a_known_word_does_not_settle_the_direction_of_another_measure(out, key):
    write(out, key)
    with caught() as messages:
        chainer_tb.compare(out, key)
    assert len(messages) == 1 and "is a guess" in messages[0]


@pytest.mark.parametrize(("rare", "by"), [(1, "val/acc"), (4, "val/acc"), (5, "val/bleu")])
def test_a_metric_that_most_runs_have_beats_a_finer_one_that_few_have(out, rare, by):
    for number in range(10):
        write(out / str(number), "val/acc loss" + " val/bleu" * (number < rare))
    assert chainer_tb.compare(out).attrs["by"] == by


def test_runs_that_failed_before_their_first_validation_do_not_count_against_it(out):
    write(out / "sound", "val/acc loss")
    for name in "abc":
        with contextlib.suppress(KeyError), chainer_tb.Writer(out / name) as writer:
            writer.write({"loss": 1}, 1)
            raise KeyError
    assert chainer_tb.compare(out).attrs["by"] == "val/acc"


def test_one_metric_may_have_several_names(out):
    write(out / "old", "val/error main/accuracy", 0.5)
    write(out / "port", "Zorp/val", 0.25)
    names = ["Zorp/val", "val/error"]
    table = chainer_tb.compare(out, names)
    assert list(table["best"]) == [0.25, 0.5] and table.attrs == {"by": names, "direction": "min"}
    _, output, (warning,) = command("compare", out, "--by", names[0], "--by", names[1], "--by", "x")
    assert output.startswith("By Zorp/val or val/error, lowest") and "No run has 'x'" in warning
    with pytest.raises(ValueError, match="not one metric"):
        chainer_tb.compare(out, ["val/error", "main/accuracy"])
