import numpy as np
import pytest

from microtick import UsageError
from microtick.inputs.dataset import read_dataset
from microtick.model import Quantization, TensorInfo

TENSOR = TensorInfo("x", (1, 4), "int8", 0, Quantization(0.5, 0))
SAMPLES = np.arange(12, dtype=np.int8).reshape(3, 1, 4)


@pytest.fixture
def folder(tmp_path):
    for name, sample in zip("abc", SAMPLES, strict=True):
        (tmp_path / f"{name} 1.bin").write_bytes(sample.tobytes())
    return tmp_path


@pytest.mark.parametrize("labels", [[2, 0, 1], [[2.0], [0.0], [1.0]], np.eye(3)[[2, 0, 1]]])
def test_an_npz_gives_samples_and_labels(tmp_path, labels):
    np.savez(tmp_path / "set.npz", x=SAMPLES[:, 0] * 0.5, y=labels)
    data = read_dataset(tmp_path / "set.npz", [TENSOR], None)
    np.testing.assert_array_equal(data.inputs[0], SAMPLES, strict=True)
    assert data.labels == [2, 0, 1]


@pytest.mark.parametrize("targets", [["yes", "no", "up"], [0, -1, 0.5]])
def test_targets_that_are_no_classes_give_no_labels_and_a_note(tmp_path, targets):
    np.savez(tmp_path / "set.npz", x=SAMPLES, y=targets)
    data = read_dataset(tmp_path / "set.npz", [TENSOR], None)
    assert data.labels is None
    assert "no 'y' of class numbers" in data.notes[0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": SAMPLES, "y": [1, 2]}, r"number of samples: \[3, 2\]"),
        ({"x": SAMPLES[:0]}, "one or more samples"),
        ({"x": SAMPLES.T}, "along its first axis"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(UsageError, match=cause):
        read_dataset(tmp_path / "set.npz", [TENSOR], None)


@pytest.mark.parametrize(
    "text",
    [
        "a 1.bin,3,2\nb 1.bin,3,0\nc 1.bin,3,1\n",
        "\ufeffTest set\r\nfile;label\r\n\r\na 1.bin;2\r\nb 1.bin; 0\r\nc 1.bin;1;\r\n",
        ",Label,path,score\n0,2.0,a 1.bin,7\n1,0.0,b 1.bin,8\n2,1.0,c 1.bin,9\n",
    ],
    ids=["mlperf", "spreadsheet", "pandas"],
)
def test_a_folder_is_read_in_the_order_of_its_labels(folder, text):
    (folder / "y_labels.csv").write_text(text, encoding="utf-8")
    for path in (folder, folder / "y_labels.csv"):
        data = read_dataset(path, [TENSOR], None)
        np.testing.assert_array_equal(data.inputs[0], SAMPLES, strict=True)
        assert (data.names[0], data.labels) == ("a 1.bin", [2, 0, 1])


def test_a_folder_needs_no_labels(folder):
    data = read_dataset(folder, [TENSOR], None)
    np.testing.assert_array_equal(data.inputs[0], SAMPLES)
    assert data.labels is None


def test_windows_slide_over_a_recording_of_floats(tmp_path):
    (tmp_path / "hum.bin").write_bytes((np.arange(8, dtype=np.float32) / 2).tobytes())
    (tmp_path / "y_labels.csv").write_text("hum.bin,2,1,16,8")
    data = read_dataset(tmp_path, [TENSOR], None)
    assert data.inputs[0][:, 0].tolist() == [[0, 1, 2, 3], [2, 3, 4, 5], [4, 5, 6, 7]]
    assert data.labels == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 1.bin,3,2\ngone.bin,3,0", "gone.bin: No such file"),
        ("a 1.bin,3,cat\nb 1.bin,3,0", "line 1 has 'cat' for its label"),
        ("a 1.bin,3,2\nb 1.bin,3", "line 2 has '' for its label"),
        ("file,classes\na 1.bin,3", "which column"),
        ("", "no samples"),
    ],
)
def test_a_bad_labels_file_is_refused_before_any_sample_runs(folder, text, cause):
    (folder / "y_labels.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_dataset(folder, [TENSOR], None)
