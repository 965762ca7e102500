"""Nothing that a picture or a recording holds is lost unsaid: transparency, depth or phase."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image

from microtick import UsageError
from microtick.model import Quantization, TensorInfo
from microtick.sources.inputs import given_inputs
from microtick.sources.inputs.dataset import read_dataset
from microtick.sources.inputs.preparation import Preparation
from modelkit.onnx_networks import OnnxNetwork

INK = np.eye(8, dtype=np.uint8) * 255
THERMAL = (7900 + 4 * np.arange(64, dtype=np.uint16)).reshape(8, 8)
TONE = np.rint(8000 * np.sin(np.arange(800) / 8)) / 32768
GREY, RGB, RGBA = (TensorInfo("x", (1, 8, 8, each), "float32", 0) for each in (1, 3, 4))
INT8 = TensorInfo("x", (1, 8, 8, 1), "int8", 0, Quantization(1 / 255, -128))
WAVEFORM = TensorInfo("x", (1, 800), "float32", 0)


def read(path, into, **options):
    return given_inputs([path], [into], Preparation(**options)).arrays[0].squeeze()


def write_png(path, size, bits, colour_type, rows=()):
    """Pillow writes no 16-bit colour."""
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", size, size, bits, colour_type),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows)),
        b"IEND": b"",
    }
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + b"".join(
            struct.pack(f">I{len(data) + 4}sI", len(data), name + data, zlib.crc32(name + data))
            for name, data in chunks.items()
        )
    )


@pytest.mark.parametrize("saved", ["RGBA", "LA", "palette", "key", "deep", "deep key"])
def test_ink_on_a_transparent_ground_needs_a_background(tmp_path, saved):
    path, drawn = tmp_path / "ink.png", np.dstack([0 * INK] * 3 + [INK])
    if saved == "deep":
        write_png(path, 8, 16, 4, drawn[..., 2:].astype(int) * 257)
    elif saved in ("RGBA", "LA"):
        Image.fromarray(drawn).convert(saved).save(path)
    else:
        image = Image.fromarray((INK == 0).astype(np.uint16 if saved == "deep key" else np.uint8))
        (image.convert("P") if saved == "palette" else image).save(path, transparency=1)
    for options in {}, {"preprocess": lambda image: np.asarray(image)[..., 0]}:
        with pytest.raises(UsageError, match=r"--background white\|black\|#RRGGBB\|drop"):
            read(path, GREY, **options)
    paper = 1 - INK[..., None] / 255
    for background, colour in ("White", 1), ("black", 0), ("#FF0033", [1, 0, 0.2]), ("drop", 0):
        found = read(path, RGB, background=background)
        np.testing.assert_allclose(found, paper * colour * np.ones(3), atol=1 / 254)
    np.testing.assert_allclose(read(path, RGBA)[..., 3], INK / 255)


def test_transparency_that_the_model_does_not_see_is_no_fault(tmp_path):
    wide = np.zeros((8, 24, 2), np.uint8)
    wide[:, 4:20] = 51, 255
    Image.fromarray(wide).save(tmp_path / "a.png")
    np.testing.assert_allclose(read(tmp_path / "a.png", GREY, crop=True), 0.2)


def test_half_transparent_ink_is_blended(tmp_path):
    Image.new("LA", (8, 8), (0, 51)).save(tmp_path / "a.png")
    np.testing.assert_allclose(read(tmp_path / "a.png", GREY, background="white"), 0.8)
    with pytest.raises(UsageError, match="'blue' is no ground"):
        read(tmp_path / "a.png", GREY, background="blue")


@pytest.mark.parametrize("saved", ["grey.png", "grey.tif", "colour.png", "alpha.png"])
def test_a_deep_picture_keeps_its_levels(tmp_path, saved):
    path = tmp_path / saved
    if saved == "colour.png":
        write_png(path, 8, 16, 2, np.dstack([THERMAL] * 3))
    elif saved == "alpha.png":
        write_png(path, 8, 16, 6, np.dstack([THERMAL] * 3 + [THERMAL * 0 + 65535]))
    else:
        Image.fromarray(THERMAL).save(path)
    np.testing.assert_allclose(read(path, GREY), THERMAL / 65535, rtol=1e-6)
    assert (read(path, TensorInfo("x", (8, 8), "uint16", 0)) == THERMAL).all()
    halved = read(path, TensorInfo("x", (4, 4), "float32", 0))
    assert halved[1, 1] == pytest.approx(THERMAL[2:4, 2:4].mean() / 65535, rel=1e-6)
    assert (read(path, INT8, pixel_levels=[7900, 8155]) == THERMAL - 8028.0).all()
    for options in (
        {},
        {"pixel_range": [0, 1]},
        {"pixel_levels": [0, 255]},
        {"preprocess": lambda image: image.convert("L")},
    ):
        with pytest.raises(UsageError, match=r"7900 to 8152.*contrast.*--pixel-levels LOW,HIGH"):
            read(path, INT8, **options)


def test_a_picture_of_floats_needs_its_levels(tmp_path):
    Image.fromarray(THERMAL / np.float32(100)).save(tmp_path / "a.tif")
    with pytest.raises(UsageError, match=r"from 79 to 81\.52.*--pixel-levels"):
        read(tmp_path / "a.tif", GREY)
    found = read(tmp_path / "a.tif", GREY, pixel_levels=[0, 100])
    np.testing.assert_allclose(found, THERMAL / 1e4, rtol=1e-6)


def test_a_range_that_is_far_too_narrow_for_the_input_is_refused(tmp_path):
    Image.fromarray((THERMAL - 7900).astype(np.uint8)).save(tmp_path / "a.png")
    into = TensorInfo("x", (8, 8), "int8", 0, Quantization(1, -128))
    with pytest.raises(UsageError, match=r"contrast.*--pixel-range"):
        read(tmp_path / "a.png", into, pixel_range=[0, 1])


def test_with_its_levels_a_set_may_have_a_blank_frame(tmp_path):
    for index in range(10):
        Image.fromarray(THERMAL * (1 + bool(index))).save(tmp_path / f"{index}.png")
    data = read_dataset(tmp_path, [INT8], Preparation(pixel_levels=[15800, 16310]))
    assert any("in 1 of 10 samples" in note for note in data.notes)
    with pytest.raises(UsageError, match="in 9 of 10 samples"):
        read_dataset(tmp_path, [INT8], Preparation(pixel_levels=[7900, 8155]))


def test_pictures_are_not_quantised_to_a_blank(cli, tmp_path):
    net = OnnxNetwork(opset=17)
    (tmp_path / "m.onnx").write_bytes(net.finish([net.apply("Relu", net.input([1, 1, 8, 8]))]))
    for index in range(2):
        Image.fromarray(THERMAL + index).save(tmp_path / f"{index}.png")
    options = ("--data", tmp_path, "-o", tmp_path / "q.onnx", "--board", "host")
    outcome = cli("quantize", tmp_path / "m.onnx", *options)
    assert (outcome.status, (tmp_path / "q.onnx").exists()) == (2, False)
    assert "2 of 2 pictures" in outcome.stderr


def test_a_huge_picture_is_called_too_large(tmp_path):
    write_png(tmp_path / "a.png", 14000, 8, 0)
    with pytest.raises(UsageError, match=r"too large, at over 178,956,970 pixels; scale it down"):
        read(tmp_path / "a.png", GREY)


@pytest.mark.parametrize("sound", [TONE * 32768, TONE * 99.5, np.rint(TONE * 12)])
def test_a_float_recording_of_pcm_values_is_refused(tmp_path, sound):
    soundfile.write(tmp_path / "a.wav", sound, 8000, "FLOAT")
    for options in {}, {"preprocess": lambda sound, rate: sound}:
        with pytest.raises(UsageError, match="look like PCM values"):
            read(tmp_path / "a.wav", WAVEFORM, **options)


def test_a_float_recording_may_overshoot(tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE * 5, 8000, "FLOAT")
    assert (read(tmp_path / "a.wav", WAVEFORM) == TONE * 5).all()


def test_overshoot_that_pcm_cannot_hold_is_named_or_refused(tmp_path):
    path, pcm = tmp_path / "a.wav", TensorInfo("x", (1, 800), "int16", 0)
    soundfile.write(path, np.r_[1.5, TONE[1:]], 8000, "FLOAT")
    given = given_inputs([path], [pcm], Preparation())
    assert given.arrays[0].tolist() == [[32767, *(TONE[1:] * 32768)]]
    assert any("clipped" in note for note in given.notes)
    soundfile.write(path, TONE * 10, 8000, "FLOAT")
    with pytest.raises(UsageError, match="scale the data"):
        read(path, pcm)


def test_channels_in_opposite_phase_need_one_to_be_chosen(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.c_[TONE, -0.9 * TONE], 8000, "FLOAT")
    with pytest.raises(UsageError, match=r"opposite phase.*--channel 0"):
        read(path, WAVEFORM)
    assert (read(path, WAVEFORM, channel=0) == TONE).all()
    found = read(path, WAVEFORM, channel=1, preprocess=lambda sound, rate: sound)
    np.testing.assert_allclose(found, -0.9 * TONE, rtol=1e-6)
    with pytest.raises(UsageError, match="it has 2, counted from 0"):
        read(path, WAVEFORM, channel=2)
    soundfile.write(path, np.c_[TONE, 0 * TONE], 8000)
    assert (read(path, WAVEFORM) == TONE / 2).all()


@pytest.mark.parametrize("rate", [None, 16000, 3000])
def test_only_the_start_of_a_long_recording_is_decoded(tmp_path, rate):
    path = tmp_path / "long.wav"
    soundfile.write(path, np.tile(TONE, 2500), 8000)
    whole = read(path, WAVEFORM, sample_rate=rate, preprocess=lambda sound, rate: sound[:800])
    tracemalloc.start()
    try:
        found = read(path, WAVEFORM, sample_rate=rate, fit_length=True)
        with pytest.raises(UsageError, match=f"has {250 * (rate or 8000):,} frames"):
            read(path, WAVEFORM, sample_rate=rate)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found, whole, atol=1e-6)
