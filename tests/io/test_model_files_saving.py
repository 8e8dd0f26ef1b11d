"""Saving is atomic, leaves no litter, and respects what was at the path."""

import errno
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from model_files import FILES

import popm
from popm._io import container

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture
def model():
    return popm.load(FILES["v1_kernel_exact"])


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.popm"
    path.write_bytes(b"old")
    return path


def assert_untouched(old):
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=repr)
def test_a_failure_leaves_the_old_file_and_no_litter(model, old, step, error, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        popm.save(model, old)
    assert_untouched(old)


@posix
def test_a_write_that_runs_out_of_room_leaves_the_old_file(model, old):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            popm.save(model, old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_untouched(old)


def test_the_file_is_whole_on_disk_before_it_is_renamed(model, old, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), old.read_bytes())))
    popm.save(model, old)
    assert (synced[0][0].st_size, synced[0][1]) == (old.stat().st_size, b"old")


def test_a_warning_raised_as_an_error_leaves_the_old_file(model, old):
    with pytest.raises(UserWarning, match="random_state is not saved"):
        popm.save(model.set_params(random_state=object()), old)
    assert_untouched(old)


def test_a_header_that_could_not_be_loaded_is_not_written(old, monkeypatch):
    monkeypatch.setattr(container, "MOST_HEADER_BYTES", 2000)
    model = popm.ProportionalOdds(alpha=1).fit(pd.DataFrame({"x" * 2000: [0, 1]}), [0, 1])
    with pytest.raises(ValueError, match="shorter feature names"):
        popm.save(model, old)
    assert_untouched(old)


@posix
def test_readers_never_see_half_a_file(model, old):
    def save_and_load(_):
        popm.save(model, old)
        return popm.load(old).n_iter_

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(24))) == {model.n_iter_}
    assert list(old.parent.iterdir()) == [old]


@posix
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(model, old):
    new, before = old.with_name("n" * 255), os.umask(0o027)
    old.chmod(0o604)
    try:
        popm.save(model, new)
        popm.save(model, old)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (new, old)] == [0o640, 0o604]


def test_a_read_only_file_is_not_replaced(model, old, monkeypatch):
    old.chmod(0o444)
    if os.access(old, os.W_OK):  # root may write anything
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError):
        popm.save(model, old)
    assert_untouched(old)


@posix
def test_a_link_is_followed(model, old):
    link = old.with_name("latest")
    link.symlink_to(old.name)
    popm.save(model, link)
    assert link.is_symlink()
    assert popm.load(old).n_iter_ == model.n_iter_


@posix
@pytest.mark.parametrize("create", ["mkdir", "mkfifo"])
def test_only_ordinary_files_are_written_or_read(model, create, tmp_path):
    getattr(os, create)(tmp_path / "other")
    with pytest.raises(ValueError, match="not an ordinary file"):
        popm.save(model, tmp_path / "other")
    with pytest.raises(ValueError, match="not an ordinary file"):
        popm.load(tmp_path / "other")


def test_a_wrong_path_is_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+model\.popm"):
        popm.save(model, tmp_path / "absent" / "model.popm")
    with pytest.raises(FileNotFoundError, match="absent"):
        popm.load(tmp_path / "absent")
    with pytest.raises(TypeError, match=r"path must be .* not KernelProportionalOdds"):
        popm.save(tmp_path / "model.popm", model)
