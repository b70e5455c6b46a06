import shutil

from chainer_tb import Embedding, Image, TensorboardReport

import chainer
import numpy as np
import PIL.Image
import pytest
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig

from tests.support.reported import refusal, write
from tests.support.training import reporter, train

VECTORS = np.random.RandomState(0).randn(5, 3).astype(np.float32)


def listed(folder):
    path = folder / "projector_config.pbtxt"
    return (
        text_format.Parse(path.read_text(), ProjectorConfig()).embeddings if path.exists() else []
    )


def rows(folder):
    text = (folder / listed(folder)[0].metadata_path).read_text(encoding="utf-8")
    return [line.split("\t") for line in text.splitlines()]


def test_labels_keep_their_rows_whatever_they_contain(out):
    folder = write(out, {"z": Embedding(VECTORS, ["a\tb", "c\r\nd\u2028", "", " ", "é\ud800"])})
    assert rows(folder) == [["a\\tb"], ["c\\r\\nd\\u2028"], ["''"], ["' '"], ["é\\ud800"]]
    assert np.array_equal(np.loadtxt(folder / listed(folder)[0].tensor_path, np.float32), VECTORS)


def test_only_several_columns_get_a_header(out):
    digits = chainer.Variable(np.arange(5)[:, None])
    assert rows(write(out, {"z": Embedding(VECTORS, {"digit": digits})}))[0] == ["0"]
    two = {"digit": digits, "name": list("abcde")}
    assert rows(write(out, {"z": Embedding(VECTORS, two)}))[:2] == [["digit", "name"], ["0", "a"]]


@pytest.mark.parametrize("key", ["../../up", "/absolute", 'quo"te\\\n', "é:0", "tfevents"])
def test_no_key_leads_outside_the_run_or_breaks_the_config(tmp_path, key):
    folder = write(tmp_path / "a" / "b", {key: Embedding(VECTORS)})
    assert [item.tensor_name for item in listed(folder)] == [f"{key}:00001"]
    assert [path.parent.parent for path in tmp_path.rglob("*.tsv")] == [folder / "embeddings"]


@pytest.mark.parametrize(
    "wrap",
    [lambda x: x, lambda x: x[:, None], lambda x: Image(x * 2, layout="NHW", value_range=(0, 2))],
)
def test_the_sprite_is_a_square_of_squares(out, wrap):
    images = np.arange(1, 6).reshape(5, 1, 1) * np.ones((5, 2, 4)) / 255
    folder = write(out, {"z": Embedding(VECTORS, images=wrap(images))})
    sprite = listed(folder)[0].sprite
    assert list(sprite.single_image_dim) == [4, 4]
    sheet = np.asarray(PIL.Image.open(folder / sprite.image_path))
    assert sheet.shape == (12, 12) and sheet[1::4, 1::4].ravel()[:5].tolist() == [1, 2, 3, 4, 5]


def test_after_a_resume_exactly_the_surviving_steps_are_listed(out):
    def run(stop, mark, **options):
        embed = reporter(lambda i: {"z": Embedding([[mark, i]])})
        train(out, stop, TensorboardReport(), embed, **options)
        return [np.loadtxt(out / "tb" / item.tensor_path).tolist() for item in listed(out / "tb")]

    run(4, 0, snapshot=2)
    assert run(3, 1, resume=2) == [[0, 1], [0, 2], [1, 3]]
    assert len(listed(out / "tb" / "set-aside" / "0001")) == 4
    assert run(5, 2, resume=4) == [[0, 1], [0, 2], [0, 3], [0, 4], [2, 5]]
    train(out, 1)
    assert not listed(out / "tb")
    shutil.rmtree(out / "tb")
    assert run(5, 3, resume=4) == [[3, 5]]


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (Embedding(np.zeros(3)), "(3,), but the shapes accepted are (N, D)"),
        (Embedding(VECTORS, [1]), "labels has shape (1,), but the shapes accepted are (5,)"),
        (Embedding(VECTORS, images=np.zeros((4, 2, 2))), "5 vectors but 4 images"),
        (Embedding(VECTORS * np.nan), "NaN"),
    ],
)
def test_a_wrong_value_is_explained(value, part):
    assert part in refusal(value)
