"""One version of an application, with each of the parts that have lost data or hidden a fault."""

from dataclasses import dataclass, replace

from tests import builders

SHARED = "common"
"""The ConfigMap that both applications may ship."""

DEPENDENCY = "search"
"""Another team's StatefulSet, which a server may name in `depends-on`."""

EMPTIES_SERVICE = "Service selects nothing"
_FAULTS = (
    *("image is missing", "image crashes", "image is never ready", "setting is missing"),
    *("database crashes", "migration crashes", "hook crashes", "hook's setting is missing"),
)

SERVES_WORSE = ("image fails requests", "file fails requests")
"""The pods are ready, so only --verify finds these."""

_TAGS = {
    "image fails requests": "fails-requests",
    "image is missing": "missing",
    "image crashes": "crashes",
    "image is never ready": "never-ready",
}
_CHOICES = {
    "database": (0, 1, 2, 3),
    "migration": (None, "plain", "barrier"),
    "hook": (None, "pre", "post"),
    "extra": (None, "mutable", "immutable"),
    **dict.fromkeys(
        ("has_shared", "has_certificate", "has_ingress", "has_token", "borrows_token", "has_kept"),
        (False, True),
    ),
}
_COUNTERS = ("tag", "tag", "setting", "password")


@dataclass(frozen=True)
class Application:
    name: str
    neighbour: str
    tag: int = 1
    setting: int = 1
    password: int = 1
    database: int = 0
    """The replicas of a StatefulSet whose claims are deleted when it is scaled down."""
    migration: str | None = None
    hook: str | None = None
    extra: str | None = None
    extra_value: int = 1
    has_shared: bool = False
    has_certificate: bool = False
    """An empty Secret, for a controller to fill."""
    has_ingress: bool = False
    has_token: bool = False
    borrows_token: bool = False
    """A CronJob that reads the neighbour's token."""
    has_kept: bool = False
    has_dependency: bool = False
    has_worker: bool = False
    """A second Deployment, which is the same in every version."""
    is_reloaded: bool = False
    """Its server asks Reloader for a restart when its configuration changes."""
    file: int = 0
    """The version of a ConfigMap that its server mounts, if it has one."""
    fault: str | None = None

    @classmethod
    def first(cls, name, neighbour, rng):
        chosen = {key: rng.choice(values) for key, values in _CHOICES.items() if rng.random() < 0.7}
        return cls(name, neighbour, **chosen)

    def edited(self, rng, serial):
        """The next version, with no fault. `serial` is a number that no version has used."""
        edits = {"fault": None}
        for key in rng.sample([*_CHOICES, *_COUNTERS], rng.choice([0, 1, 2, 3, 5])):
            others = [value for value in _CHOICES.get(key, ()) if value != getattr(self, key)]
            edits[key] = rng.choice(others) if others else serial
        if "extra" in edits and self.extra != "immutable":
            edits["extra_value"] = serial
        if self.file and rng.random() < 0.4:
            edits["file"] = serial
        return replace(self, **edits)

    def broken(self, rng):
        has_part = {"database": self.database, "migration": self.migration, "hook": self.hook}
        possible = [
            fault
            for fault in (*_FAULTS, EMPTIES_SERVICE)
            if all(has for part, has in has_part.items() if fault.startswith(part))
        ]
        return replace(self, fault=rng.choice(possible))

    @property
    def image(self):
        return f"registry.test/app:{_TAGS.get(self.fault, self.tag)}"

    def objects(self):
        return [
            *self._server(),
            *self._worker(),
            *self._database(),
            *self._migration(),
            *self._hook(),
            *self._secrets_and_their_users(),
            *self._kept(),
        ]

    def _server(self):
        name = self.name
        key = "renamed" if self.fault == "setting is missing" else "mode"
        configuration = [
            builders.config_map(f"{name}-settings", **{key: f"mode-{self.setting}"}),
            builders.secret(f"{name}-password", password=f"{name}-password-{self.password}"),
        ]
        env = [_variable(f"{name}-settings", "mode"), self._password()]
        if self.has_shared:
            configuration.append(builders.config_map(SHARED, region="north"))
            env.append(_variable(SHARED, "region"))
        if self.extra:
            extra = builders.config_map(f"{name}-extra", size=str(self.extra_value))
            configuration.append(extra | ({"immutable": True} if self.extra == "immutable" else {}))
            env.append(_variable(f"{name}-extra", "size"))
        served = {}
        if self.file:
            errors = "0.5" if self.fault == "file fails requests" else "0"
            file = builders.config_map(f"{name}-file", ERRORS=errors, version=str(self.file))
            configuration.append(file)
            served = builders.mount(configMap={"name": f"{name}-file"})
            served["ports"] = [{"name": "http", "containerPort": 8080}]
        after = [f"batch/Job/{name}-migrate"] * bool(self.migration)
        after += [f"apps/namespaces/default/StatefulSet/{DEPENDENCY}"] * self.has_dependency
        annotations = {"config.kubernetes.io/depends-on": ",".join(after)} if after else {}
        if self.is_reloaded:
            annotations["reloader.stakater.com/auto"] = "true"
        server = builders.workload(
            name=name,
            spec={"replicas": 1},
            annotations=annotations or None,
            image=self.image,
            env=env,
            resources={part: {seat(name): "1"} for part in ("requests", "limits")},
            **served,
        )
        selects = "nothing" if self.fault == EMPTIES_SERVICE else name
        return [*configuration, server, builders.service(name, selector={"app": selects})]

    def _worker(self):
        name = f"{self.name}-worker"
        return [builders.workload(tag=name, name=name, spec={"replicas": 1})] * self.has_worker

    def _password(self):
        return _variable(f"{self.name}-password", "password", "secretKeyRef")

    def _database(self):
        if not self.database:
            return []
        spec = {
            "replicas": self.database,
            "volumeClaimTemplates": [builders.claim("standard")],
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        }
        tag = "crashes" if self.fault == "database crashes" else 1
        name = f"{self.name}-db"
        return [builders.workload("StatefulSet", tag, name, spec, env=[self._password()])]

    def _migration(self):
        if not self.migration:
            return []
        is_barrier = self.migration == "barrier"
        job = builders.job(
            f"migrate to {self.tag}",
            {"backoffLimit": 0, **({"ttlSecondsAfterFinished": 60} if is_barrier else {})},
            tag="crashes" if self.fault == "migration crashes" else 1,
            name=f"{self.name}-migrate",
            annotations={"rollsure/rollback": "barrier"} if is_barrier else None,
        )
        return [job]

    def _hook(self):
        if not self.hook:
            return []
        name = f"{self.name}-hook"
        events = {"helm.sh/hook": f"{self.hook}-install,{self.hook}-upgrade"}
        tag = "crashes" if self.fault == "hook crashes" else 1
        job = builders.job("check", {"backoffLimit": 0}, tag=tag, name=name, annotations=events)
        job["spec"]["template"]["spec"]["containers"][0]["env"] = [_variable(name, "checks")]
        key = "renamed" if self.fault == "hook's setting is missing" else "checks"
        return [job, builders.config_map(name, events, **{key: "all"})]

    def _secrets_and_their_users(self):
        name, found = self.name, []
        if self.has_certificate:
            found.append(builders.secret(f"{name}-certificate", key=""))
        if self.has_ingress:
            found.append(ingress(name, secret=f"{name}-certificate", service=name))
        if self.has_token:
            found.append(builders.secret(f"{name}-token", token=f"{name}-token-value"))
        if self.borrows_token:
            env = [_variable(f"{self.neighbour}-token", "token", "secretKeyRef")]
            pods = builders.template("report", 1, {"restartPolicy": "Never"}, env=env)
            spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": pods}}}
            found.append(builders.obj("batch/v1", "CronJob", f"{name}-report", spec=spec))
        return found

    def _kept(self):
        keep = {"helm.sh/resource-policy": "keep"}
        marked = builders.config_map(f"{self.name}-licence", keep, holder="shop")
        return [builders.claim("standard", f"{self.name}-files"), marked] * self.has_kept


def seat(name):
    """A resource that only this server asks for, so that a quota on it holds up nothing else."""
    return f"example.com/{name}-seat"


def ingress(name, *, secret, service):
    spec = {
        "tls": [{"secretName": secret}],
        "defaultBackend": {"service": {"name": service, "port": {"number": 80}}},
    }
    return builders.obj("networking.k8s.io/v1", "Ingress", name, spec=spec)


def _variable(name, key, source="configMapKeyRef"):
    return {"name": key.upper(), "valueFrom": {source: {"name": name, "key": key}}}
