"""The rules that every command shares."""

import logging

import pytest
from gqa_data import DataError, check_outputs, command


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("run/model", "questions.json", "old.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "empty").mkdir()
    (tmp_path / "soft").symlink_to("questions.json")
    (tmp_path / "hard").hardlink_to("questions.json")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("outputs", "overwrite", "message"),
    [
        (["old.json"], False, "add --overwrite"),
        (["questions.json"], True, "never replaced"),
        (["soft"], True, "never replaced"),
        (["hard"], True, "never replaced"),
        (["run/model"], True, "never replaced"),
        (["."], True, "never replaced"),
        (["new.json", "./new.json"], True, "two outputs"),
        (["old.json/new.json"], True, "not a folder"),
    ],
)
def test_an_output_is_refused(outputs, overwrite, message):
    check_outputs(["new/new.json", "empty", None], ["questions.json", "run"], overwrite=False)
    check_outputs(["old.json"], ["questions.json", "run"], overwrite=True)
    with pytest.raises(DataError, match=message):
        check_outputs(outputs, ["questions.json", "run", None], overwrite=overwrite)


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [(DataError("a\nb"), 2, "tool: a b\n"), (KeyboardInterrupt(), 130, "tool: interrupted\n")],
)
def test_an_error_becomes_one_line_and_an_exit_status(capsys, error, status, line):
    with pytest.raises(SystemExit) as stopped, command("tool"):
        raise error
    assert (stopped.value.code, capsys.readouterr().err) == (status, line)


def test_a_command_prints_the_toolkits_log_once_and_only_while_it_runs(capsys):
    with command("tool"), command("inner"):
        logging.getLogger("gqa_data.module").info("ours")
        logging.getLogger("httpx").info("theirs")
    logging.getLogger("gqa_data.module").info("later")
    assert capsys.readouterr().out == "ours\n"
