import io

from chainer_tb import Audio, Embedding, Figure, Image, Video

import chainer
import matplotlib.pyplot as plt
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest

from tests._record.values.test_embedding import listed
from tests.support.events import pixels, values
from tests.support.reported import refusal, write, written
from tests.support.training import caught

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
    clip[[0, 1, 2], [0, 1, 2]] = 1.05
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


DIGITS = np.pad(np.full((3, 3), 255, np.float32), 12, "constant")


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (Image(CHW.astype(np.float32)), "value_range=(0, 255)"),
        (Image(DIGITS), "from 0 to 255"),
        (Image(CHW / 127.5 - 1), "value_range=(-1, 1)"),
        (Image([CHW * 1.0, CHW[:, :2] * 1.0]), "value_range=(0, 255)"),
        (Image(np.linspace(-7, 9, 100).reshape(10, 10), value_range=(0, 2)), "value_range=(-7, 9)"),
        (Video(CHW * 1.0), "value_range=(0, 255)"),
        (Audio(30000 * np.sin(np.arange(800.0))), "value_range=(-32768, 32767)"),
        (Audio(np.arange(-5, 6) * 2**28), "value_range=(-1.3422e+09, 1.3422e+09)"),
        (Embedding(np.eye(3), images=CHW * 1.0), "value_range=(0, 255)"),
    ],
)
def test_much_clipping_gets_one_warning_and_is_still_written(out, value, hint):
    with caught() as messages:
        folder = write(out, {"key": value}, stop=2)
    assert len(messages) == 1 and "'key'" in messages[0] and hint in messages[0]
    assert len(values(folder, "key") or listed(folder)) == 2


def test_a_slight_overshoot_gets_no_warning():
    noise = np.random.RandomState(0).randn(*DIGITS.shape) / 20
    assert pixels(written(Image(DIGITS / 255 + noise))).max() == 255
    assert written(Audio(1.05 * np.sin(np.arange(800.0)))).audio.length_frames == 800


def test_value_range_mends_a_sound():
    wave = np.sin(np.arange(800.0))
    assert written(Audio(wave * 8, value_range=(-8, 8))) == written(Audio(wave))


def test_pictures_of_different_sizes_are_padded_and_keep_their_own_boxes():
    black = [np.zeros((3, 8, 6), np.float32), chainer.Variable(np.zeros((1, 4, 9), np.float32))]
    sheet = pixels(written(Image(black, boxes=[np.zeros((0, 4)), [[1, 2, 3, 5]]])))
    assert sheet.shape == (8, 20, 3) and (sheet[:, :6] == 0).all() and (sheet[4:, 11:] == 128).all()
    red = np.argwhere(sheet[..., 0] == 255)
    assert [*red.min(axis=0), *red.max(axis=0)] == [1, 13, 3, 16]
    for pictures in ([HWC, HWC[:2]], [HWC, HWC]):
        assert np.array_equal(pixels(written(Image(pictures, layout="HWC")))[:, :6], HWC)


def box(label, **options):
    black = np.zeros((3, 30, 90), np.uint8)
    return pixels(written(Image(black, boxes=[[0, 0, 29, 89]], box_labels=[label], **options)))


def test_a_box_takes_the_colour_of_its_label():
    colours = [tuple(box(label)[-1, -1]) for label in (3, "cat", "cat: 0.93", "dog", "dog 93%")]
    assert colours[0] == tuple(pixels(written(Image(np.array([[3]]))))[0, 0])
    assert colours[1] == colours[2] != colours[3] == colours[4]
    assert box(np.int32(1), palette=[[0, 0, 0], [1, 2, 3]])[-1, -1].tolist() == [1, 2, 3]


def test_different_captions_never_look_the_same():
    captions = ["猫", "犬", "\\u732b", "é", "è", "a\nb", "a b", "a", "a ", "😀", "\ud800", ""]
    assert len({box(caption).any(axis=2).tobytes() for caption in captions}) == len(captions)


def test_a_label_map_lies_over_its_picture_in_the_users_palette():
    grey, labels = np.full((1, 3), 100, np.uint8), np.array([[-1, 0, 1]])
    palette = [[200, 0, 0], [0, 0, 50]]
    expected = [[[100, 100, 100], [150, 50, 50], [50, 50, 75]]]
    assert pixels(written(Image(grey, overlay=labels, palette=palette))).tolist() == expected
    batch = Image(grey[None, None], overlay=labels[None], palette=np.array(palette) / 255)
    assert pixels(written(batch)).tolist() == expected
    assert pixels(written(Image(labels, palette=palette))).tolist() == [[[0, 0, 0], *palette]]
    assert "label 2, but only 2 colours" in refusal(Image(labels + 1, palette=palette))
    assert "overlay has shape (3, 1)" in refusal(Image(grey, overlay=labels.T))


@pytest.mark.parametrize("columns", [1, 2])
def test_a_figure_takes_axes(columns):
    figure, axes = plt.subplots(1, columns, figsize=(2, 1), dpi=50)
    assert pixels(written(Figure(axes))).shape[:2] == (50, 100)
    assert not plt.fignum_exists(figure.number)
