"""The Job controller: completions, retries with back-off, deadlines, suspension and expiry."""

from rollsure.core import kinds
from rollsure.core.objects import Object, annotations, condition, dig, is_true, parse_time
from rollsure.embedded.api.store import key_of, with_metadata
from rollsure.embedded.controllers import progress
from rollsure.embedded.controllers.pods import PodOwner, PodSet, without_zeros

_INDEX = "batch.kubernetes.io/job-completion-index"
_FIRST_RETRY, _LONGEST_RETRY = 10, 600
_MESSAGES = {
    "BackoffLimitExceeded": "Job has reached the specified backoff limit",
    "CompletionsReached": "Reached expected number of succeeded pods",
    "DeadlineExceeded": "Job was active longer than specified deadline",
    "JobResumed": "Job resumed",
    "JobSuspended": "Job suspended",
    "PodFailurePolicy": "A container failed with an exit code that matches a FailJob rule",
}


class _Attempts(PodSet):
    """A Job's pods. It remembers their results, which count even after the pods are gone."""

    def __init__(self) -> None:
        super().__init__()
        self.succeeded: set[str] = set()
        self.failed: set[str] = set()
        self.exit_codes: set[int] = set()
        self.indexes: set[str] = set()  # These indexes are running or done.
        self.withdrawn: set[str] = set()
        self.last_failure = 0.0
        # A loaded status counted these, and their pods are gone.
        self.unseen: tuple[int, int] | None = None

    def add(self, pod: Object) -> None:
        super().add(pod)
        name, phase = pod["metadata"]["name"], pod["status"].get("phase")
        if name in self.active or phase == "Succeeded":
            self.indexes.add(annotations(pod).get(_INDEX, ""))
        if phase == "Succeeded":
            self.succeeded.add(name)
        elif name not in self.active and name not in self.withdrawn:
            self.failed.add(name)
            for one in pod["status"].get("containerStatuses", ()):
                ended = dig(one, "state", "terminated", default={})
                self.exit_codes.add(ended.get("exitCode", 0))
                self.last_failure = max(self.last_failure, parse_time(ended.get("finishedAt")))

    def discard(self, pod: Object) -> None:
        if pod["metadata"]["name"] in self.active:
            self.indexes.discard(annotations(pod).get(_INDEX, ""))
        super().discard(pod)


class Jobs(PodOwner[_Attempts]):
    kind = kinds.JOB
    source = "job-controller"
    pod_set = _Attempts

    def sync(self, owner: Object, pods: _Attempts) -> None:
        if is_true(owner, "Complete") or is_true(owner, "Failed"):
            self._expire(owner)
            return
        self.queue.cancel(self.reconcile, key_of(owner))
        status = self._started(owner, self._tallied(owner["status"], pods))
        reason = self._outcome(owner, status, pods)
        if reason or owner["spec"]["suspend"]:
            (pods.failed if reason else pods.withdrawn).update(pods.active)
            for pod in list(pods.active.values()):
                self.server.delete(pod)
        elif "deletionTimestamp" not in owner["metadata"]:
            self._run(owner, status, pods)
        status = self._tallied(status, pods)
        if reason:
            status = self._concluded(owner, status, reason)
        self._expire(self.store.put_status(owner, status))

    def _tallied(self, status: Object, pods: _Attempts) -> Object:
        pods.unseen = pods.unseen or (
            max(0, status.get("succeeded", 0) - len(pods.succeeded)),
            max(0, status.get("failed", 0) - len(pods.failed)),
        )
        counts = {
            "active": len(pods.active),
            "failed": pods.unseen[1] + len(pods.failed),
            "succeeded": pods.unseen[0] + len(pods.succeeded),
        }
        return {
            **without_zeros({**status, **counts}),
            "ready": len(pods.ready),
            "terminating": len(pods.terminating),
            "uncountedTerminatedPods": {},
        }

    def _started(self, job: Object, status: Object) -> Object:
        if job["spec"]["suspend"]:
            return self._with(status, "Suspended", "JobSuspended")
        if is_true(job, "Suspended"):
            status = self._with(status, "Suspended", "JobResumed", "False")
            return {**status, "startTime": self.queue.timestamp}
        return {"startTime": self.queue.timestamp, **status}

    def _outcome(self, job: Object, status: Object, pods: _Attempts) -> str:
        spec = job["spec"]
        if decided := condition(job, "FailureTarget") or condition(job, "SuccessCriteriaMet"):
            return str(decided.get("reason"))
        if any(_fails_job(rule, pods) for rule in dig(spec, "podFailurePolicy", "rules") or ()):
            return "PodFailurePolicy"
        restarts = sum(
            one.get("restartCount", 0)
            for pod in pods.active.values()
            for field in ("initContainerStatuses", "containerStatuses")
            for one in pod["status"].get(field, ())
        )
        limit = spec["backoffLimit"]
        if status.get("failed", 0) > limit or restarts >= max(1, limit):
            return "BackoffLimitExceeded"
        if (due := _deadline(job, status)) is not None and self.queue.now >= due:
            return "DeadlineExceeded"
        is_done = status.get("succeeded", 0) >= spec.get("completions", 1) and not pods.active
        return "CompletionsReached" if is_done else ""

    def _run(self, job: Object, status: Object, pods: _Attempts) -> None:
        spec, succeeded = job["spec"], status.get("succeeded", 0)
        left = spec.get("completions", 0 if succeeded else spec["parallelism"]) - succeeded
        wakes = [due] if (due := _deadline(job, status)) is not None else []
        wait = min(_LONGEST_RETRY, _FIRST_RETRY * 2 ** min(len(pods.failed) - 1, 10))
        if pods.failed and self.queue.now < pods.last_failure + wait:
            wakes.append(pods.last_failure + wait)
        else:
            while len(pods.active) < min(spec["parallelism"], left):
                if self.create_pod(job, _template(job, pods)):
                    break
        if wakes:
            self.queue.add_at(min(wakes), self.reconcile, key_of(job))

    def _concluded(self, job: Object, status: Object, reason: str) -> Object:
        is_good = reason == "CompletionsReached"
        status = self._with(status, "SuccessCriteriaMet" if is_good else "FailureTarget", reason)
        if status["terminating"]:
            return status
        record = self.server.events.record
        if not is_good:
            record(job, self.source, reason, _MESSAGES.get(reason, reason))
            return self._with(status, "Failed", reason)
        record(job, self.source, "Completed", "Job completed", type_="Normal")
        return {**self._with(status, "Complete", reason), "completionTime": self.queue.timestamp}

    def _with(self, status: Object, type_: str, reason: str, value: str = "True") -> Object:
        old = progress.find(status, type_)
        if old.get("status") == value:
            return status
        new = {
            **dict.fromkeys(("lastProbeTime", "lastTransitionTime"), self.queue.timestamp),
            "message": _MESSAGES.get(reason, reason),
            "reason": reason,
            "status": value,
            "type": type_,
        }
        others = [one for one in status.get("conditions", ()) if one is not old]
        return {**status, "conditions": [*others, new]}

    def _expire(self, job: Object) -> None:
        ended = condition(job, "Complete") or condition(job, "Failed")
        if ended and "ttlSecondsAfterFinished" in job["spec"]:
            due = parse_time(ended["lastTransitionTime"]) + job["spec"]["ttlSecondsAfterFinished"]
            if self.queue.now >= due:
                self.server.delete(job, "Foreground")
            else:
                self.queue.add_at(due, self.reconcile, key_of(job), repeats_failure=True)


def _deadline(job: Object, status: Object) -> float | None:
    if job["spec"]["suspend"] or "activeDeadlineSeconds" not in job["spec"]:
        return None
    return parse_time(status["startTime"]) + int(job["spec"]["activeDeadlineSeconds"])


def _fails_job(rule: Object, pods: _Attempts) -> bool:
    codes = rule.get("onExitCodes")
    return bool(codes and rule.get("action") == "FailJob") and any(
        (code in dig(codes, "values", default=())) == (dig(codes, "operator") == "In")
        for code in pods.exit_codes - {0}
    )


def _template(job: Object, pods: _Attempts) -> Object:
    template: Object = job["spec"]["template"]
    if job["spec"]["completionMode"] != "Indexed":
        return template
    free = (str(at) for at in range(len(pods.indexes) + 1) if str(at) not in pods.indexes)
    index = {_INDEX: next(free)}
    found = {**template["metadata"].get("labels", {}), **index}
    return with_metadata(template, labels=found, annotations={**annotations(template), **index})
