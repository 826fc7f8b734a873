"""Records the cases on a running lab, and checks `rollsure why` live on each as it goes.

ROLLSURE_TEST_LAB=FOLDER python -m tests.recorded.record [PATTERN...]
"""

import fnmatch
import json
import os
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from tests.lab.handle import Lab
from tests.lab.kubectl import Kubectl
from tests.lab.waiting import eventually
from tests.recorded.cases import CASES

STATES = Path(__file__).with_name("states")
AT_ONCE = 16
WITHIN = 100
LISTS = {
    "api/v1": "pods services persistentvolumeclaims configmaps secrets resourcequotas events",
    "apis/apps/v1": "deployments replicasets statefulsets daemonsets controllerrevisions",
    "apis/batch/v1": "jobs",
}
# No rule reads these.
NOISE = {
    *("managedFields", "kubectl.kubernetes.io/last-applied-configuration", "generateName"),
    *("containerID", "imageID", "hostIP", "hostIPs", "podIP", "podIPs", "qosClass", "user"),
    *("allocatedResources", "terminationMessagePath", "terminationMessagePolicy", "dnsPolicy"),
    *("schedulerName", "enableServiceLinks", "preemptionPolicy", "priority", "tolerations"),
    *("source", "reportingComponent", "reportingInstance", "blockOwnerDeletion", "resourceVersion"),
}
ROUTINE = {"Scheduled", "Pulling", "Pulled", "Created", "Started"}
ROUTINE |= {"SuccessfulCreate", "SuccessfulDelete", "ScalingReplicaSet"}


def pruned(value):
    if isinstance(value, list):
        return [pruned(item) for item in value if not is_noise(item)]
    if not isinstance(value, dict):
        return value
    parts = {key: pruned(item) for key, item in value.items() if key not in NOISE}
    return {key: item for key, item in parts.items() if item not in (None, [], {})}


def is_noise(item):
    if not isinstance(item, dict):
        return False
    name = item.get("name") or item.get("metadata", {}).get("name", "")
    return name.startswith(("kube-api-access", "kube-root-ca")) or item.get("reason") in ROUTINE


def compact(value):
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


class Trial:
    def __init__(self, lab, case):
        self.lab, self.case = lab, case
        self.ns = f"rec{uuid.uuid4().hex[:8]}"
        self.kubectl = Kubectl(lab, self.ns)
        self.kinds = {obj["kind"] for obj in (*case.before, *case.after)}

    def fill(self, text):
        return re.sub(r"\bNS\b", self.ns, text)

    def apply(self, objects):
        if objects:
            self.kubectl.apply(json.loads(self.fill(json.dumps(objects))))

    def read(self, only=None):
        lists = LISTS | ({f"apis/{self.ns}.test/v1": "widgets"} if "Widget" in self.kinds else {})
        items = []
        for api, plurals in lists.items():
            for plural in (name for name in plurals.split() if not only or name in only):
                found = self.lab.request("GET", f"/{api}/namespaces/{self.ns}/{plural}")
                meta = {"apiVersion": found["apiVersion"], "kind": found["kind"][: -len("List")]}
                items += [meta | item for item in found["items"]]
        return pruned(items)

    def reach(self, pattern):
        only = {"pods", "events", "services", *(f"{kind.lower()}s" for kind in self.kinds)}
        eventually(lambda: re.search(pattern, compact(self.read(only))), WITHIN, every=1.5)

    def is_rolled_out(self, obj):
        status = self.kubectl.get(f"{obj['kind']}/{obj['metadata']['name']}")["status"]
        ready = status.get("availableReplicas") or status.get("numberAvailable")
        return ready == obj["spec"].get("replicas", 1)

    def run(self):
        case = self.case
        self.lab.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.ns}})
        eventually(lambda: self.kubectl.get("serviceaccount/default"))
        self.apply(case.before)
        for obj in case.before:
            if obj["apiVersion"] == "apps/v1":
                eventually(lambda obj=obj: self.is_rolled_out(obj), WITHIN, every=1)
        for command in case.setup:
            self.kubectl(*self.fill(command).split())
        self.apply(case.after)
        self.reach(case.shows)
        for command in case.then:
            self.kubectl(*self.fill(command).split())
        self.reach(case.finally_shows)
        time.sleep(case.settle)
        self.save(eventually(self.read_in_state, WITHIN, every=1))
        return self.check()

    def read_in_state(self):
        """A container that comes and goes may have moved on since it was seen."""
        case, items = self.case, self.read()
        is_lasting = case.settle or case.then
        return (is_lasting or re.search(case.shows, compact(items))) and items

    def save(self, items):
        if "StorageClass" in self.kinds:
            items.append(pruned(self.kubectl.get(f"storageclass/{self.ns}")))
        for obj in (item for item in items if item["kind"] == "Secret"):
            obj["data"] = dict.fromkeys(obj["data"], "")
        now = datetime.now(UTC).isoformat(timespec="seconds")
        head = compact({"apiVersion": "v1", "kind": "List", "metadata": {"recorded": now}})
        text = f'{head[:-1]},"items":[\n' + ",\n".join(map(compact, items)) + "\n]}\n"
        text = text.replace(self.ns, "shop").replace(str(self.lab.state), "/lab")
        (STATES / f"{self.case.name}.json").write_text(text)

    def check(self):
        case = self.case
        command = [sys.executable, "-m", "rollsure", "why", "-n", self.ns, "-o", "json"]
        done = subprocess.run(command, env=self.lab.environment(), capture_output=True, text=True)
        report = json.loads(done.stdout)
        cause = report["cause"] or {"code": "", "summary": "", "evidence": []}
        said = "\n".join([cause["summary"], *cause["evidence"]])
        is_named = cause["code"] == case.code and re.search(case.evidence, said)
        is_right = is_named and case.log in said and done.returncode == bool(case.code)
        return f"{'ok' if is_right else f'WRONG: {cause}'} ({report['seconds']}s)"

    def clean(self):
        self.lab.request("DELETE", f"/api/v1/namespaces/{self.ns}")
        if self.kinds & {"Node", "StorageClass", "Widget"}:
            shared = self.fill("node/NS storageclass/NS crd/widgets.NS.test").split()
            self.kubectl("delete", *shared, "--ignore-not-found", "--wait=false")
        if any("label node" in command for command in self.case.then):
            self.kubectl("label", "node", "node-1", f"{self.ns}-")


def record(lab, case):
    trial = Trial(lab, case)
    try:
        result = trial.run()
    except (AssertionError, TimeoutError) as error:
        result = f"NOT RECORDED: {error}"
    finally:
        trial.clean()
    print(f"{case.name:34}{result}", flush=True)
    return result.startswith("ok")


def main(patterns):
    lab = Lab(Path(os.environ["ROLLSURE_TEST_LAB"]).resolve())
    chosen = [case for case in CASES if any(fnmatch.fnmatch(case.name, p) for p in patterns)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return not all(list(pool.map(lambda case: record(lab, case), chosen)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["*"]))
