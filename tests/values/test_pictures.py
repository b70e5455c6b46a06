import io

from chainer_tb import Figure, Image, Video

import chainer
import matplotlib.pyplot as plt
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest

from tests.support.events import pixels
from tests.support.reported import refusal, written

HWC = np.random.RandomState(0).randint(0, 256, (5, 6, 3)).astype(np.uint8)
CHW = HWC.transpose(2, 0, 1)
MEAN, STD = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.1])


@pytest.mark.parametrize(
    "image",
    [
        Image(CHW),
        Image(CHW[None]),
        Image(HWC, layout="HWC"),
        Image(HWC[None], layout="NHWC"),
        Image(CHW[::-1], bgr=True),
        Image(CHW / 255),
        Image((CHW / 255).astype(np.float16)),
        Image(chainer.Variable(CHW.astype(np.float32) / 255)),
        Image(lambda: [chainer.Variable(CHW / 255)]),
        Image(CHW / 127.5 - 1, value_range=(-1, 1)),
        Image(CHW.astype(np.int32), value_range=(0, 255)),
        Image(((HWC / 255 - MEAN) / STD).transpose(2, 0, 1), mean=MEAN, std=STD),
        Image(CHW / 255 - MEAN[:, None, None], mean=MEAN[:, None, None]),
        Image(np.zeros(CHW.shape), mean=CHW, value_range=(0, 255)),
    ],
)
def test_every_form_gives_the_same_pixels(image):
    assert np.array_equal(pixels(written(image)), HWC)


def test_grey_and_alpha():
    assert np.array_equal(pixels(written(Image(CHW[0]))), CHW[0])
    assert np.array_equal(pixels(written(Image(CHW[:1]))), CHW[0])
    bgra = np.concatenate([CHW[::-1], CHW[:1]])
    assert np.array_equal(pixels(written(Image(bgra, bgr=True))), HWC[..., [0, 1, 2, 0]])


def test_out_of_range_pixels_clip():
    row = np.array([[-0.1, 1.1, np.nan, np.inf, -np.inf, 1e30, 0.5]])
    assert pixels(written(Image(row))).tolist() == [[0, 255, 0, 255, 0, 255, 128]]


def test_a_batch_is_one_grid():
    batch = np.arange(5, dtype=np.uint8).reshape(5, 1, 1, 1) * np.ones((1, 1, 2, 3), np.uint8)
    assert pixels(written(Image(batch)))[::4, ::5].tolist() == [[0, 1, 2], [3, 4, 128]]
    assert pixels(written(Image(batch, columns=5))).shape == (2, 23)


def test_labels_get_distinct_and_stable_colours():
    labels = np.arange(-1, 1000, dtype=np.int32)[None]
    colours = pixels(written(Image(labels)))[0]
    assert len(np.unique(colours, axis=0)) == 1001
    assert colours[0].tolist() == [0, 0, 0]
    few = np.array([[[7, 200]]], np.uint8)
    assert np.array_equal(pixels(written(Image(few, label_map=True)))[0], colours[[8, 201]])


def test_boxes_are_in_chainercv_order_and_leave_the_data_alone():
    black = np.zeros((2, 3, 40, 40), np.uint8)
    boxes = [np.array([[2, 10, 30, 36], [np.nan] * 4]), np.zeros((0, 4))]
    red = pixels(written(Image(black, boxes=boxes)))[:, :40, 0] == 255
    assert np.argwhere(red).min(axis=0).tolist() == [2, 10]
    assert np.argwhere(red).max(axis=0).tolist() == [30, 36]
    captioned = pixels(written(Image(black[0], boxes=boxes[0], box_labels=["é", 1])))
    assert (captioned[..., 0] > 0).sum() > red.sum()
    assert not black.any()


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        (Image(HWC), ["(5, 6, 3)", "(H, W) or (C, H, W) or (N, C, H, W)", "layout="]),
        (Image(np.zeros(4)), ["(4,)", "(H, W)"]),
        (Image(np.zeros((0, 3, 2, 2))), ["(0, 3, 2, 2)"]),
        (Image(CHW, layout="HWX"), ["'HWX'"]),
        (Image(CHW, mean=[1, 2]), ["mean has shape (2,)", "(3,)"]),
        (Image(CHW, value_range=(1, 1)), ["low < high"]),
        (Image(CHW, boxes=np.ones((2, 3))), ["(2, 3)", "(R, 4)"]),
        (Image(np.zeros((2, 3, 4, 4), np.int32)), ["label map", "value_range="]),
        (Image("cat.png"), ["real numbers"]),
        (Video(np.zeros((2, 5, 4, 4))), ["(2, 5, 4, 4)", "(T, C, H, W)"]),
        (Video(CHW, fps=0), ["fps"]),
        (Figure(CHW), ["matplotlib Figure"]),
    ],
)
def test_a_wrong_value_is_explained(value, parts):
    message = refusal(value)
    assert all(part in message for part in parts), message


def test_a_video_keeps_its_frames_and_speed():
    clip = np.zeros((3, 3, 4, 4), np.float16)
    clip[[0, 1, 2], [0, 1, 2]] = 2
    gif = PIL.Image.open(io.BytesIO(written(Video(clip, fps=10)).image.encoded_image_string))
    frames = [
        (f.convert("RGB").getpixel((0, 0)), f.info["duration"])
        for f in PIL.ImageSequence.Iterator(gif)
    ]
    assert frames == [((255, 0, 0), 100), ((0, 255, 0), 100), ((0, 0, 255), 100)]
    assert written(Video(np.stack([clip, clip]))).image.width == 10


@pytest.mark.parametrize("close", [True, False])
def test_a_figure_is_drawn_and_closed(close):
    figure = plt.figure(figsize=(2, 1), dpi=50, facecolor="red")
    picture = pixels(written(Figure(figure, close=close)))
    assert picture.shape[:2] == (50, 100) and picture[0, 0, :3].tolist() == [255, 0, 0]
    assert plt.fignum_exists(figure.number) != close
