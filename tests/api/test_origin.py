import shutil
import subprocess

import pytest

from rollsure.api.origin import detect

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def head(tmp_path, monkeypatch):
    """The commit of a repository in tmp_path/repo. The working directory is outside it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    git = ["git", "-C", "repo", "-c", "user.name=ci", "-c", "user.email=ci@example.com"]
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    (tmp_path / "repo/app.yaml").touch()
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Add a cache"], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.mark.parametrize("near", ["repo/app.yaml", "repo"])
def test_the_commit_is_that_of_the_manifests_repository(head, near):
    found = detect(near=near, environ={"GITHUB_ACTOR": "ci"})
    assert (found.commit, found.change_cause) == (head, f"{head[:8]} Add a cache (ci)")


@pytest.mark.parametrize("near", ["../rendered.yaml", "<stdin>", "x" * 5000])
def test_manifests_from_elsewhere_take_the_working_directorys(head, tmp_path, monkeypatch, near):
    (tmp_path / "rendered.yaml").touch()
    monkeypatch.chdir("repo")
    assert detect(near=near, environ={"BUILDKITE_COMMIT": "HEAD"}).commit == head


def test_the_ci_systems_commit_wins_and_borrows_no_subject(head):
    found = detect(near="repo", environ={"CI_COMMIT_SHA": "b" * 40, "GITLAB_USER_LOGIN": "ci"})
    assert found.change_cause == "bbbbbbbb (ci)"


def test_a_given_cause_wins_and_bytes_that_are_no_text_are_replaced(head):
    found = detect(change_cause="fix \udcff", environ={})
    assert (found.commit, found.change_cause, found.is_change_cause_given) == ("", "fix ?", True)
    assert found.actor
