import zipfile

import numpy as np
import pytest
from gqa_vocab import VocabError, load_glove

TEXT = "the 0.5 -1 2e-1\nè 1 2 3\n, 4 5 6\ndog 7 8 9.25\n".encode()
WANTED = {"the": [0.5, -1, 0.2], "è": [1, 2, 3], "dog": [7, 8, 9.25]}
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1037962819\n"


def check(path):
    vectors = load_glove(path, iter([*WANTED, "absent"]))
    assert vectors.keys() == WANTED.keys()
    for word, values in WANTED.items():
        np.testing.assert_array_equal(vectors[word], np.float32(values), strict=True)


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.rstrip(),
        b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n") + b"\r\n",
        b"4 3\n" + TEXT.replace(b"\n", b" \n"),
        TEXT.replace(b"dog", b"dog . . 0 0 0\ndog"),
        TEXT + b"dog 0 0 0\n",
    ],
    ids=["plain", "no last newline", "windows", "word2vec", "spaced word", "repeated word"],
)
def test_text_files(tmp_path, content):
    (tmp_path / "glove.txt").write_bytes(content)
    check(tmp_path / "glove.txt")


def test_a_zip_gives_its_300d_member(tmp_path):
    members = {
        "glove.6B.50d.txt": b"the 9\n",
        "__MACOSX/._glove.6B.300d.txt": b"\0",
        "glove.6B.300d.txt": TEXT,
    }
    check(archive(tmp_path / "glove.6B.zip", members))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.txt", TEXT + b"unasked 1 2", "line 5: 2 values where 3 .* cut short"),
        ("g.txt", TEXT + b"unasked 1 2 3 4\n", "line 5: 4 values where 3"),
        ("g.txt", b"400000 3\n" + TEXT, "4 vectors but its header says 400000"),
        ("g.txt", TEXT.replace(b"9.25", b"nan"), "line 4: expected GloVe"),
        ("g.txt", TEXT.decode().encode("utf-16"), "line 1: expected GloVe's UTF-8"),
        ("g.txt", b"<!DOCTYPE html>\n", "line 1: expected GloVe"),
        ("g.txt", b"", "no vectors"),
        ("g.txt", POINTER, "Git LFS pointer"),
        ("g.zip", POINTER, "Git LFS pointer"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(VocabError, match=message):
        load_glove(tmp_path / name, WANTED)


def test_a_cut_within_a_line_is_reported_without_asking_for_words(tmp_path, caplog):
    path = tmp_path / "g.txt"
    path.write_bytes(TEXT)
    assert load_glove(path, []) == {}
    assert not caplog.text
    for size in range(TEXT.index(b"dog") + 1, len(TEXT)):
        path.write_bytes(TEXT[:size])
        caplog.clear()
        if size < TEXT.index(b"9.25") + 1:
            with pytest.raises(VocabError, match="cut short"):
                load_glove(path, [])
        else:
            load_glove(path, [])
            assert "may be cut short" in caplog.text


def test_one_string_is_not_a_list(tmp_path):
    with pytest.raises(VocabError, match="list of words"):
        load_glove(tmp_path / "g.txt", "dog")


def test_bad_archives_are_named(tmp_path):
    path = archive(tmp_path / "g.zip", {"a.50d.txt": TEXT, "a.100d.txt": TEXT})
    with pytest.raises(VocabError, match=r"a\.50d\.txt, a\.100d\.txt"):
        load_glove(path, WANTED)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(VocabError, match="cut short"):
        load_glove(path, WANTED)


@pytest.mark.real_data
def test_real_vectors_agree_with_numpy(shared_data):
    path = shared_data / "glove.6B.300d.subset.txt"
    rows = path.read_text(encoding="utf-8").splitlines()[::50]
    vectors = load_glove(path, [row.split(" ")[0] for row in rows])
    expected = np.loadtxt(rows, np.float32, comments=None, usecols=range(1, 301))
    np.testing.assert_allclose(np.stack(list(vectors.values())), expected, rtol=1e-6)
