"""From files as people have them to answers."""

import itertools

import numpy as np
import pytest
import soundfile
from conftest import Net, corpus_case
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from rapidfuzz.distance import Levenshtein
from user_files import LOUD, QUIET, crnn, demo_line, loudness, stack, tagger, tone_between

import brnn_rt
from brnn_rt.tools import demo
from brnn_rt.tools.pipeline import Window, read_answer, read_inputs
from brnn_rt.tools.pipeline.answers import Reader


def converted(folder, source, **options):
    brnn_rt.convert(source, folder / "model.brnn", check=False, **options)
    return brnn_rt.load(folder / "model.brnn")


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("audio"), loudness(), labels=[QUIET, LOUD], sample_rate=8000)


@pytest.mark.parametrize(
    "content",
    [
        b"a\n \n\xe2\x80\xa8\n\xc3\xa9\n",
        b"\xef\xbb\xbfa\r\n \r\n\xe2\x80\xa8\r\n\xc3\xa9",
        b"a \t\r \r\xe2\x80\xa8\r\xc3\xa9\r\r",
    ],
)
def test_labels_files_however_saved(tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content)
    model = converted(tmp_path, stack(), labels=tmp_path / "labels.txt")
    assert model.metadata["labels"] == ["", "a", " ", "\u2028", "é"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\n\nb\nc", "line 2 is empty"),
        ("a\nb".encode("utf-16"), "UTF-8"),
        (b"", "no labels"),
        (b"a\nb\nc\n  ", "line 4"),
    ],
)
def test_a_bad_labels_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(brnn_rt.InputError, match=f"labels.txt: .*{message}"):
        converted(tmp_path, stack(), labels=tmp_path / "labels.txt")


@pytest.mark.parametrize(
    ("labels", "blank", "stored", "index"),
    [
        ("abcd", None, ["", *"abcd"], 0),
        ("abcd", "last", [*"abcd", ""], 4),
        ("abc", None, ["", *"abc "], 0),
        ("abc", "last", [*"abc ", ""], 4),
        ("_abcd", "first", [*"_abcd"], 0),
        ("abcde", None, [*"abcde"], None),
    ],
)
def test_the_count_of_labels_decides_the_blank_and_the_space(tmp_path, labels, blank, stored, index):
    metadata = converted(tmp_path, stack(), labels=list(labels), blank=blank).metadata
    assert (metadata["labels"], metadata.get("blank")) == (stored, index)


@pytest.mark.parametrize("count", [2, 6])
def test_any_other_count_gives_both_numbers_and_writes_nothing(tmp_path, count):
    with pytest.raises(brnn_rt.InputError, match=f"{count} labels.* 5 classes"):
        converted(tmp_path, stack(), labels=["x"] * count)
    assert not list(tmp_path.iterdir())


def rotated(picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


def ink_on_glass(picture):
    return Image.merge("LA", [Image.new("L", picture.size), picture.point(lambda value: 255 - value)])


PICTURES = {
    "colour.png": lambda picture: (picture.convert("RGB"), {}),
    "palette.gif": lambda picture: (picture.convert("P"), {}),
    "transparent.png": lambda picture: (ink_on_glass(picture).convert("RGBA"), {}),
    "grey_alpha.png": lambda picture: (ink_on_glass(picture), {}),
    "deep.png": lambda picture: (Image.fromarray(np.asarray(picture).astype(np.uint16) * 257), {}),
    "float.tif": lambda picture: (Image.fromarray(np.asarray(picture) / np.float32(255)), {}),
    "cmyk.tiff": lambda picture: (picture.convert("CMYK"), {}),
    "rotated.PNG": rotated,
    "rotated.tif": rotated,
}


@pytest.mark.parametrize("name", PICTURES)
def test_every_kind_of_picture_gives_the_same_pixels(tmp_path, name):
    clean, _ = demo_line()
    picture, options = PICTURES[name](clean)
    picture.save(tmp_path / name, **options)
    pixels = read_inputs(brnn_rt.load(demo.MODEL), tmp_path / name)["image"]
    np.testing.assert_allclose(pixels[0, 0], np.asarray(clean) / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"beam": 8}, {"window": Window(4, 8)}], ids=str)
def test_one_call_reads_a_photo(tmp_path, options):
    clean, text = demo_line()
    picture, exif = rotated(clean.resize((clean.width * 3, clean.height * 3)).convert("RGB"))
    picture.save(tmp_path / "photo.jpg", **exif)
    assert brnn_rt.predict(demo.MODEL, tmp_path / "photo.jpg", **options).text == text


def test_the_built_in_model_reads_a_font_that_it_never_saw(tmp_path):
    model, edits = brnn_rt.load(demo.MODEL), 0
    lines = [
        "Pack my box with five dozen liquor jugs.",
        "Order 58213 ships on 14/09, at $76.40",
        "Why (not) JUMP quickly?",
    ]
    for line, size in itertools.product(lines, (18, 26, 40)):
        font = ImageFont.load_default(size)
        picture = Image.new("L", (round(font.getlength(line)) + size, round(1.4 * size)), "white")
        ImageDraw.Draw(picture).text((size // 2, size), line, "black", font, anchor="ls")
        picture.save(tmp_path / "line.png")
        edits += Levenshtein.distance(brnn_rt.predict(model, tmp_path / "line.png").text, line)
    assert edits <= 0.02 * 3 * len("".join(lines))


def test_channels_are_ordered_and_normalised_and_a_fixed_width_is_filled(tmp_path):
    model = converted(tmp_path, crnn([1, 3, 8, 40]), mean=[0, 0.5, 1], std=[1, 0.25, 2], bgr=True)
    Image.new("RGB", (32, 16), (255, 0, 51)).save(tmp_path / "red.png")
    want = np.broadcast_to(np.reshape([0.2, -2, 0], (1, 3, 1, 1)), (1, 3, 8, 40))
    np.testing.assert_allclose(read_inputs(model, tmp_path / "red.png")["image"], want, atol=1e-6)


def test_a_picture_may_be_a_sequence_of_columns(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 11), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "line.png")
    feeds = read_inputs(converted(tmp_path, stack(), image_height=6), tmp_path / "line.png")
    np.testing.assert_allclose(feeds["x"], pixels.T[None] / 255, atol=1e-6)


def test_a_square_is_taken_as_stored_unless_the_layout_says_otherwise(tmp_path):
    net, pixels = Net(), np.random.default_rng(0).integers(0, 256, (6, 6), np.uint8)
    source = net.model(y=net.torch_layer("GRU", net.Transpose(net.input("x", ["B", 6, 6]), perm=[1, 0, 2]), 6, 3))
    Image.fromarray(pixels).save(tmp_path / "digit.png")
    for layout, want in ((None, pixels), ("bwh", pixels.T)):
        feeds = read_inputs(converted(tmp_path, source, std=1 / 255, image_layout=layout), tmp_path / "digit.png")
        np.testing.assert_allclose(feeds["x"][0], want, atol=1e-3)


def test_further_pages_are_not_dropped_in_silence(tmp_path):
    page, _ = demo_line()
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    with pytest.raises(brnn_rt.InputError, match="several pages"):
        brnn_rt.predict(demo.MODEL, tmp_path / "pages.tif")


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("clean.wav", 8000, 1, "PCM_16"),
        ("stereo.WAV", 8000, 2, "PCM_24"),
        ("float.wav", 48000, 1, "FLOAT"),
        ("cd.flac", 44100, 2, "PCM_16"),
        ("slow.aiff", 4000, 1, "PCM_16"),
    ],
)
@pytest.mark.parametrize("window", [None, Window(8, 2)])
def test_every_kind_of_recording_gives_the_same_segments(tmp_path, listener, name, rate, channels, subtype, window):
    soundfile.write(tmp_path / name, np.stack([tone_between(0.3, 0.7, rate=rate)] * channels, 1), rate, subtype)
    segments = brnn_rt.predict(listener, tmp_path / name, window).segments
    assert [(one.label, one.start, one.end) for one in segments] == [(QUIET, 0, 0.3), (LOUD, 0.3, 0.7), (QUIET, 0.7, 1)]


def test_a_model_of_frames_gets_them_overlapping(tmp_path):
    soundfile.write(tmp_path / "ramp.wav", np.arange(1, 10) / 16, 8000)
    with pytest.raises(brnn_rt.InputError, match="--hop"):
        converted(tmp_path, stack(), sample_rate=8000)
    frames = read_inputs(converted(tmp_path, stack(), sample_rate=8000, hop=4), tmp_path / "ramp.wav")["x"]
    assert (frames * 16).tolist() == [[[0, 0, 1, 2, 3, 4], [3, 4, 5, 6, 7, 8], [7, 8, 9, 0, 0, 0]]]


@settings(max_examples=30)
@given(st.lists(st.booleans(), max_size=20), st.lists(st.integers(0, 20), max_size=4))
def test_segments_are_the_runs_however_the_scores_are_cut(listener, is_loud, cuts):
    scores = np.eye(2, dtype=np.float32)[np.array(is_loud, int)]
    segments = Reader(listener).segments(np.split(scores, sorted(cuts)))
    runs = [(LOUD if loud else QUIET, len(list(run))) for loud, run in itertools.groupby(is_loud)]
    assert [(one.label, round((one.end - one.start) * 100)) for one in segments] == runs


def test_a_crf_decodes_each_row_to_its_length(tmp_path):
    # Only the cycle a, b, c, d is allowed, whatever the scores.
    cycle, start = np.where(np.roll(np.eye(4), 1, axis=1), 0, -np.inf), np.array([0, -np.inf, -np.inf, -np.inf])
    np.savez(tmp_path / "crf.npz", transitions=cycle, start_transitions=start)
    np.savez(tmp_path / "rows.npz", ids=np.ones((2, 6), int), lengths=[6, 3])
    model = converted(tmp_path, tagger(), labels=list("abcd"), crf=tmp_path / "crf.npz")
    segments = brnn_rt.predict(model, tmp_path / "rows.npz").segments
    assert ["".join(one.label for one in segments if one.row == row) for row in (0, 1)] == ["abcdab", "abc"]


def test_one_probability_a_frame_marks_the_segments_of_one_label(tmp_path):
    net = Net()
    model = converted(tmp_path, net.model(y=net.Sigmoid(net.input("x", [1, "T", 1]))), labels=["speech"])
    (segment,) = read_answer(model, model.run({"x": [[[-1.0], [2.0], [2.0], [-3.0]]]})).segments
    assert (segment.label, segment.start, segment.end, round(segment.confidence, 2)) == ("speech", 1, 3, 0.88)


def test_a_lone_sequence_gets_its_batch_axis_lengths_and_state(tmp_path):
    np.save(tmp_path / "ids.npy", [3, 1, 4])
    feeds = read_inputs(converted(tmp_path, tagger()), tmp_path / "ids.npy")
    assert (feeds["ids"].tolist(), feeds["lengths"].tolist(), feeds["state"].any()) == ([[3, 1, 4]], [3], False)


def test_padded_rows_are_not_streamed_as_if_they_were_full(tmp_path):
    np.savez(tmp_path / "rows.npz", ids=np.ones((2, 6), int), lengths=[6, 3])
    with pytest.raises(brnn_rt.InputError, match="padding"):
        brnn_rt.predict(converted(tmp_path, tagger()), tmp_path / "rows.npz", Window())


@pytest.mark.parametrize("content", [b"", b"PK", b"\x93NUMPY\x01\x00\x04\x00{(( ", b"\x89PNG\r\n\x1a\n", b"RIFF"])
@pytest.mark.parametrize("name", ["bad.npy", "bad.npz", "bad.png", "bad.wav"])
def test_a_damaged_file_is_refused_by_name(tmp_path, listener, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(brnn_rt.InputError, match=name):
        brnn_rt.predict(listener if name == "bad.wav" else demo.MODEL, tmp_path / name)


def test_a_misspelt_state_is_not_replaced_by_zeros(tmp_path):
    np.savez(tmp_path / "in.npz", ids=[[3]], stat=np.ones((2, 1, 8)))
    with pytest.raises(brnn_rt.InputError, match="'stat'"):
        read_inputs(converted(tmp_path, tagger()), tmp_path / "in.npz")


def test_ppocr_reads_its_lines(tmp_path):
    folder = corpus_case("real/ppocr_v2").folder
    model = converted(tmp_path, folder / "model.onnx", labels=folder / "labels.txt", image_height=32, mean=0.5, std=0.5)
    assert brnn_rt.predict(model, folder / "fox.png").text == "The quick brown fox jumps over the lazy dog"
    assert brnn_rt.predict(model, folder / "invoice.png").text == "Invoice 20417 total due 385.60"


def test_own_metadata_is_kept_but_cannot_pose_as_labels(tmp_path):
    assert converted(tmp_path, stack(), metadata={"epoch": 7}).metadata["epoch"] == 7
    with pytest.raises(brnn_rt.InputError, match="'labels' is reserved"):
        converted(tmp_path, stack(), metadata={"labels": ["a"]})
