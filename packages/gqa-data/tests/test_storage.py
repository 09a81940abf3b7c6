import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from gqa_data import (
    DataError,
    atomic_path,
    fingerprint,
    open_artifact,
    pack_strings,
    save_artifact,
    unpack_strings,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from safetensors.numpy import load_file, save_file

any_array = arrays(
    st.sampled_from(["?", "u1", "i4", "i8", "f2", "f4", "f8"]), array_shapes(min_dims=0, min_side=0)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.lists(any_array, max_size=3), st.lists(st.text()), st.dictionaries(st.text(), st.text()))
def test_artifacts_survive_a_round_trip(tmp_path_factory, tensors, strings, meta):
    path = tmp_path_factory.mktemp("è qui") / "a.safetensors"
    saved = {str(n): tensor.T for n, tensor in enumerate(tensors)}
    save_artifact(path, "test", 1, {**saved, "strings": pack_strings(strings)}, meta)
    artifact, by_library = open_artifact(path, "test", 1), load_file(path)
    assert artifact.meta == meta
    assert unpack_strings(artifact.arrays["strings"]) == strings
    for name, tensor in saved.items():
        np.testing.assert_array_equal(artifact.arrays[name], tensor, strict=True)
        np.testing.assert_array_equal(by_library[name], tensor, strict=True)
        assert not artifact.arrays[name].flags.writeable


def test_a_wrong_artifact_is_refused_by_name(tmp_path):
    path = tmp_path / "a.safetensors"
    save_artifact(path, "model", 2, {"a": np.ones(9)}, {})
    with pytest.raises(DataError, match="kind 'model', not 'knowledge'"):
        open_artifact(path, "knowledge", 2)
    with pytest.raises(DataError, match=r"model format version 2.*reads version 1"):
        open_artifact(path, "model", 1)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DataError, match="truncated"):
        open_artifact(path, "model", 2)
    save_file({"a": np.ones(9)}, path)
    with pytest.raises(DataError, match="not of kind 'model'"):
        open_artifact(path, "model", 2)


def fill(path, name):
    with atomic_path(path) as temporary:
        temporary.mkdir()
        (temporary / name).touch()
        if name == "fails":
            raise OSError("No space left on device")


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "new parent" / "store"
    fill(path, "old")
    fill(path, "new")
    with pytest.raises(OSError, match="No space"):
        fill(path, "fails")
    assert sorted(entry.name for entry in path.parent.rglob("*")) == ["new", "store"]


def test_a_file_never_replaces_a_folder(tmp_path):
    fill(tmp_path / "store", "kept")
    with pytest.raises(DataError, match="is a folder"):
        save_artifact(tmp_path / "store", "test", 1, {}, {})
    assert (tmp_path / "store/kept").exists()


@pytest.mark.skipif(os.name != "posix", reason="leftovers are cleared on POSIX only")
def test_a_killed_writer_leaves_the_old_file_and_its_leftover_is_cleared_later(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    code = (
        "import sys, gqa_data\n"
        "with gqa_data.atomic_path(sys.argv[1]) as temporary:\n"
        "    temporary.write_text('half'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as child:
        child.stdout.readline()
        with atomic_path(path) as temporary:
            temporary.write_text("mine")
        child.kill()
    assert sorted(entry.read_text() for entry in tmp_path.iterdir()) == ["half", "mine"]
    assert path.read_text() == "mine"
    with atomic_path(path) as temporary:
        temporary.write_text("new")
    assert list(tmp_path.iterdir()) == [path]


@dataclass
class Settings:
    size: int
    words: frozenset[str]


def test_fingerprints_follow_values_not_their_order():
    one = fingerprint(Settings(1, frozenset("abc")), {"a": 1, "b": 2})
    assert one == fingerprint(Settings(1, frozenset("cba")), {"b": 2, "a": 1})
    assert one != fingerprint(Settings(2, frozenset("abc")), {"a": 1, "b": 2})
    assert fingerprint("ab", "c") != fingerprint("a", "bc")


def test_a_small_file_counts_by_content_alone(tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    for path in (one, two):
        save_artifact(path, "test", 1, {"a": np.ones(2)}, {"x": 1})
    os.utime(two, (0, 0))
    folder = fingerprint(tmp_path)
    assert fingerprint(one) == fingerprint(two)
    save_artifact(two, "test", 1, {"a": np.zeros(2)}, {"x": 1})
    assert fingerprint(one) != fingerprint(two)
    assert fingerprint(tmp_path) != folder


def large_file(path, middle):
    with path.open("wb") as file:
        file.seek(2**19 + 7)  # between two of the sampled blocks
        file.write(middle)
        file.truncate(65 * 2**20)
    return path


@pytest.mark.parametrize("name", ["questions.json", "shard.h5"])
def test_a_large_file_keeps_its_fingerprint_when_touched(tmp_path, name):
    path = large_file(tmp_path / name, b"a")
    before = fingerprint(path)
    os.utime(path, (1, 1))
    assert fingerprint(path) == before


def test_a_large_file_is_hashed_whole_and_once(tmp_path, monkeypatch):
    monkeypatch.setattr("gqa_data.fingerprints._SETTLED_NS", 0)
    path, memo = large_file(tmp_path / "large", b"a"), tmp_path / "memo"
    first = fingerprint(path, memo=memo)
    with monkeypatch.context() as patch:
        patch.delattr("gqa_data.fingerprints._whole")
        assert fingerprint(path, memo=memo) == first
    status = path.stat()
    os.utime(large_file(path, b"b"), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(path, memo=memo) != first


def test_a_module_counts_by_its_code_and_not_by_its_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, code in {"one": "x = 1", "commented": "x = 1  # why", "edited": "x = 2"}.items():
        (tmp_path / f"module_{name}.py").write_text(code)
    one, commented, edited = (
        fingerprint(__import__(f"module_{name}")) for name in ("one", "commented", "edited")
    )
    assert one == commented != edited


def test_an_artifact_with_zeroed_bytes_is_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    save_artifact(path, "test", 1, {"a": np.ones(1000), "b": np.float32(2)}, {})
    path.write_bytes(path.read_bytes()[:-400] + bytes(400))
    with pytest.raises(DataError, match="does not match its checksum"):
        open_artifact(path, "test", 1)


def test_an_older_version_opens_only_where_the_reader_knows_it(tmp_path):
    save_artifact(tmp_path / "a", "test", 1, {}, {})
    assert open_artifact(tmp_path / "a", "test", 2, oldest=1).version == 1
    with pytest.raises(DataError, match="format version 1"):
        open_artifact(tmp_path / "a", "test", 2)


def test_a_kill_inside_safetensors_leaves_nothing_after_the_next_save(tmp_path):
    killed = (
        "import os, sys, gqa_data.artifacts as a\n"
        "def save_file(arrays, path, metadata):\n"
        "    (path.parent / '.tmpAbCdEf').write_text('half'); os._exit(9)\n"
        "a.save_file = save_file; a.save_artifact(sys.argv[1], 'test', 1, {}, {})"
    )
    assert subprocess.run([sys.executable, "-c", killed, tmp_path / "a"]).returncode == 9
    save_artifact(tmp_path / "a", "test", 1, {}, {})
    assert [path.name for path in tmp_path.rglob("*")] == ["a"]
