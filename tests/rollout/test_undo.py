import pytest

from rollsure.changes import rollout_verbs
from rollsure.core.manifest import Manifest
from rollsure.output import revisions
from tests.embedded.builders import images, ref, virtual
from tests.harness import (
    Heard,
    before_first_patch,
    deploy,
    history,
    restart,
    running,
    set_image,
    undo,
)
from tests.rollout.builders import KINDS, app, image, versions, workload


@virtual
async def test_it_does_not_go_too_far_before_the_controller_has_caught_up():
    cluster = await running(*versions(1, 2))
    known = [one.object for one in (await history(cluster, app())).results[0].revisions]
    unseen = await cluster.apply(workload(3), dry_run=True)
    assert rollout_verbs.undo_target(unseen, known, 0) is known[1]


@virtual
async def test_it_leaves_alone_a_template_that_someone_has_just_written():
    cluster = await running(*versions(1, 2))
    before_first_patch(cluster, lambda _: cluster.apply(workload(3)))
    (error,) = (await undo(cluster, app())).errors
    assert (error.code, await image(cluster)) == ("Superseded", "app:3")


@virtual
async def test_scaling_meanwhile_does_not_stop_it():
    cluster = await running(*versions(1, 2))
    before_first_patch(cluster, lambda _: cluster.apply(workload(2, replicas=5)))
    assert (await undo(cluster, app())).ok
    assert await cluster.settle()
    assert images(cluster) == ["app:1"] * 5


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("tag", [6, 8, 9])
@virtual
async def test_it_frees_a_stuck_stateful_set(tag, wait):
    cluster = await running(*versions(1, tag, kind="StatefulSet"))
    assert (await undo(cluster, app("StatefulSet"), wait=wait)).ok
    await cluster.sleep(30)
    assert images(cluster) == ["app:1"] * 2


@virtual
async def test_a_dry_run_removes_no_pod():
    cluster = await running(*versions(1, 9, kind="StatefulSet"))
    for mode in ("client", "server"):
        assert (await undo(cluster, app("StatefulSet"), dry_run=mode)).ok
    assert (await image(cluster, "StatefulSet"), images(cluster)[1]) == ("app:9", "app:9")


@pytest.mark.parametrize("kind", KINDS)
@virtual
async def test_last_good_skips_what_never_rolled_out(kind):
    cluster = await running(*versions(1, 2, 8, 9, kind=kind))
    outcome = await undo(cluster, app(kind), last_good=True, wait=True)
    assert (outcome.ok, await image(cluster, kind)) == (True, "app:2")


@pytest.mark.parametrize("kind", KINDS)
@virtual
async def test_it_warns_of_a_revision_that_an_edit_saw_fail(kind):
    cluster, heard = await running(*versions(1, 2, kind=kind)), Heard()
    await set_image(cluster, app(kind), {"app": "app:9"})
    await cluster.sleep(60)
    await undo(cluster, app(kind), dry_run="client", on_event=heard)
    assert "revision 3 is known to have failed: it failed with ImageNotFound" in heard.text
    await undo(cluster, app(kind), last_good=True)
    assert await image(cluster, kind) == "app:1"


@pytest.mark.parametrize("kind", KINDS)
@virtual
async def test_a_second_undo_is_told_that_it_goes_back_to_what_was_undone(kind):
    cluster, first, second = await running(*versions(1, 9, kind=kind)), Heard(), Heard()
    await undo(cluster, app(kind), on_event=first)
    await cluster.sleep(60)
    await undo(cluster, app(kind), dry_run="server", on_event=second)
    assert "failed" not in first.text
    assert "someone rolled back from it" in second.text
    (error,) = (await undo(cluster, app(kind), last_good=True)).errors
    assert "no good revision" in error.summary


@virtual
async def test_the_releases_records_tell_good_from_failed():
    cluster, heard = await running(), Heard()
    for tag in (1, 8, 2):
        await deploy(cluster, [Manifest(workload(tag))])
    await undo(cluster, app(), to_revision=2, dry_run="client", on_event=heard)
    await undo(cluster, app(), last_good=True, on_event=heard)
    assert "deploy 2 failed with CrashLoop" in heard.text
    assert "deploy 1 passed the gate" in heard.text
    assert await image(cluster) == "app:1"


@virtual
async def test_an_awaited_undo_that_fails_is_not_itself_undone():
    cluster = await running(*versions(9, 1))
    outcome = await undo(cluster, app(), wait=True)
    assert (outcome.ok, outcome.report.cause.code) == (False, "ImageNotFound")
    assert await image(cluster) == "app:9"


@pytest.mark.parametrize("kind", KINDS)
@virtual
async def test_history_shows_each_change_and_flags_an_inherited_cause(kind):
    cluster = await running(workload(1, kind))
    await set_image(cluster, app(kind), {"app": "app:2"}, change_cause="the fix")
    assert (await restart(cluster, app(kind), wait=True)).ok
    (found,) = (await history(cluster, app(kind), rated=True)).results
    assert [one.inherited_from for one in found.revisions] == [None, None, 2]
    text = "\n".join(revisions.history(found, diff=True))
    assert "containers[app].image: app:1 -> app:2" in text
    assert "the fix (inherited from revision 2)" in text
    assert "Revision 3 (current)" in text


@virtual
async def test_a_change_cause_stays_one_line_of_text():
    cluster = await running(workload(1))
    notes = {"kubernetes.io/change-cause": "a\x1b[2J\n::error::b"}
    await cluster.patch(ref("Deployment"), {"metadata": {"annotations": notes}})
    await cluster.settle()
    (found,) = (await history(cluster, app())).results
    assert revisions.history(found)[2] == "1         a\\x1b[2J\\n::error::b"
    assert "\x1b" not in "".join(revisions.history(found, revision=1))
