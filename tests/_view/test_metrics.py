"""What `compare` ranks by, and when it says that this is a guess."""

import chainer_tb

import pytest
import tensorboardX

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
        "fid_score reward_prediction_error lossD main/loss/max step_time dice_loss"
    )
    higher = "validation/main/mAP main/miou loss_net/f1 val_mIoU f1_score losses/accuracy AUROC"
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


def test_keras_folders_are_one_trial_ranked_by_validation(out):
    for name, accuracies in {"overfit": (0.75, 0.25), "good": (0.625, 0.5)}.items():
        for part, accuracy in zip(("train", "validation"), accuracies):
            writer = tensorboardX.SummaryWriter(str(out / name / part))
            writer.add_scalar("epoch_accuracy", accuracy, 1)
            writer.close()
    for by in None, "epoch_accuracy", "validation/epoch_accuracy":
        table = chainer_tb.compare(out, by)[["run", "best", "path"]].to_numpy().tolist()
        assert table == [["good", 0.5, f"{out}/good"], ["overfit", 0.25, f"{out}/overfit"]]
    assert chainer_tb.compare(out, "train/epoch_accuracy")["run"][0] == "overfit"
    assert list(chainer_tb.compare(out / "good")["run"]) == ["good"]
