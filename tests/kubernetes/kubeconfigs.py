"""Kubeconfigs, and what a request made with each presents. kubectl is held to the same table."""

import base64
import json
import os
from dataclasses import dataclass, field

import yaml

V1 = "client.authentication.k8s.io/v1"
PLUGIN = """#!/bin/sh
echo '{"apiVersion": "'${VERSION:-$1}'", "kind": "ExecCredential",
  "status": {"token": "'$2$MORE'"}}'
"""


def config(user=None, *, namespace=None, name="x", current="x", **cluster):
    cluster = {"server": "$URL", "certificate-authority-data": "$CA"} | {
        key.replace("_", "-"): value for key, value in cluster.items()
    }
    context = {"cluster": name, "user": name, "namespace": namespace}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current,
        "contexts": [{"name": name, "context": context}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": "t"} if user is None else user}],
    }
    return yaml.safe_dump(document, sort_keys=False)


def plugin(version=V1, **more):
    command = {"command": "./plugin", "args": [version, "p"], "interactiveMode": "Never"}
    return {"exec": command | {"apiVersion": version} | more}


def bearer(token, **more):
    return {"Authorization": f"Bearer {token}", **more}


@dataclass
class Case:
    """`expected` is what the request presents, or a piece of rollsure's refusal."""

    files: str | dict
    expected: dict | str
    flags: dict = field(default_factory=dict)
    encoding: str = "utf-8"

    def write(self, api, folder):
        """The value for KUBECONFIG. A file whose text is None is listed but absent."""
        client = api.authority.issue_cert("client.test", common_name="alice")
        pems = {
            "CA": api.authority.cert_pem.bytes(),
            "CERT": client.cert_chain_pems[0].bytes(),
            "KEY": client.private_key_pem.bytes(),
        }
        beside = pems | {"token": b"from-file\r\n", "plugin": PLUGIN.encode()}
        files = {"a/config": self.files} if isinstance(self.files, str) else self.files
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            if text is not None:
                for key, pem in pems.items():
                    text = text.replace(f"${key}", base64.b64encode(pem).decode())
                (folder / name).write_bytes(text.replace("$URL", api.url).encode(self.encoding))
        (folder / "a").mkdir(exist_ok=True)
        for name, content in beside.items():
            (folder / "a" / name).write_bytes(content)
            (folder / "a" / name).chmod(0o700)
        api.requires_token = False
        return os.pathsep.join(name and str(folder / name) for name in files)


def presented(api):
    request = api.seen("/configmaps/a")[-1]
    prefix, _, rest = request.path.partition("/api/v1/namespaces/")
    found = {"client": request.client, "prefix": prefix, "namespace": rest.partition("/")[0]}
    for name in request.headers:
        if name.startswith(("Authorization", "Impersonate")):
            found[name.title()] = ",".join(request.headers.getall(name))
    return {key: value for key, value in found.items() if value not in ("", "default")}


_T = bearer("t")
_PAIR = {"client-certificate-data": "$CERT", "client-key-data": "$KEY"}
_AS = {"token": "t", "as": "bob", "as-groups": ["a", "b"]}
_NO_CA = {"certificate_authority_data": None}
_NULLS = "clusters: null\ncontexts:\nusers: []\npreferences: {}\ncurrent-context: ''\n"
_OTHER = config({"token": "u"}, name="w", current="w", namespace="other")

CASES = {
    "a token": Case(config(namespace="shop"), _T | {"namespace": "shop"}),
    "the namespace flag": Case(config(namespace="s"), _T | {"namespace": "n"}, {"namespace": "n"}),
    "the first current context wins": Case({"1": config(), "2": _OTHER}, _T),
    "an empty current context does not": Case(
        {"1": config(current=""), "2": _OTHER}, bearer("u", namespace="other")
    ),
    "the context flag": Case(
        {"1": config(), "2": _OTHER}, bearer("u", namespace="other"), {"context": "w"}
    ),
    "entries are not blended": Case({"1": config(), "2": config(_AS | _PAIR, namespace="m")}, _T),
    "missing and empty files": Case({"0": None, "1": "", "2": "# no\n", "3": config()}, _T),
    "null sections": Case({"1": _NULLS, "2": config()}, _T),
    "paths start from their own file": Case(
        {
            "b/first": "current-context: x",
            "a/second": config(
                {"client-certificate": "CERT", "client-key": "../a/KEY"},
                certificate_authority="CA",
                **_NO_CA,
            ),
        },
        {"client": "alice"},
    ),
    "a byte-order mark": Case(config(), _T, encoding="utf-8-sig"),
    "UTF-16 and CRLF": Case(config().replace("\n", "\r\n"), _T, encoding="utf-16"),
    "JSON with tabs": Case(json.dumps(yaml.safe_load(config()), indent="\t"), _T),
    "a second document": Case(f"---\n{config()}---\n{_OTHER}", _T),
    "unknown keys": Case(config({"token": "t", "colour": 1}) + "extra: [1]\n", _T),
    "names like dates": Case(config().replace(": x", ": 2024-01-02"), _T),
    "names like times": Case(config().replace(": x", ": 12:30"), _T),
    "a plain y is true": Case(
        config(insecure_skip_tls_verify="Y", **_NO_CA).replace("'Y'", "y"), _T
    ),
    "a certificate": Case(config(_PAIR), {"client": "alice"}),
    "a certificate and a token": Case(config(_PAIR | {"token": "t"}), _T | {"client": "alice"}),
    "a token file": Case(config({"tokenFile": "token"}), bearer("from-file")),
    "a token file beats a token": Case(
        config({"tokenFile": "token", "token": "t"}), bearer("from-file")
    ),
    "a login": Case(config({"username": "a", "password": "b"}), {"Authorization": "Basic YTpi"}),
    "a plugin": Case(config(plugin(env=[{"name": "MORE", "value": "q"}])), bearer("pq")),
    "a v1beta1 plugin": Case(
        config(plugin(f"{V1}beta1", interactiveMode=None, env=None)), bearer("p")
    ),
    "a token beats a plugin": Case(config(plugin() | {"token": "t"}), _T),
    "a certificate beats a plugin": Case(config(plugin() | _PAIR), {"client": "alice"}),
    "a path prefix": Case(config(server="$URL/k8s/c-1/"), _T | {"prefix": "/k8s/c-1"}),
    "no verification": Case(config(insecure_skip_tls_verify=True, **_NO_CA), _T),
    "impersonation": Case(
        config(_AS | {"as-uid": "7", "as-user-extra": {"a.test/k": ["1", "2"]}}),
        _T
        | {
            "Impersonate-User": "bob",
            "Impersonate-Group": "a,b",
            "Impersonate-Uid": "7",
            "Impersonate-Extra-A.Test%2Fk": "1,2",
        },
    ),
    "the as flag keeps the file's groups": Case(
        config(_AS), _T | {"Impersonate-User": "c", "Impersonate-Group": "a,b"}, {"as_user": "c"}
    ),
    "the group flag replaces them": Case(
        config(_AS),
        _T | {"Impersonate-User": "bob", "Impersonate-Group": "g"},
        {"as_groups": ["g"]},
    ),
    "a group with no user": Case(config(), "but no user", {"as_groups": ["g"]}),
    "an unknown context": Case(config(), 'no context named "z"', {"context": "z"}),
    "a broken file in the list": Case({"1": config(), "2": "a: [\nb"}, "not valid YAML"),
    "a name given twice": Case(config() + "- name: x\n  user: {}\n", 'two users are named "x"'),
    "a number for a token": Case(config({"token": 123}), "token must be text"),
    "bad base64": Case(config(certificate_authority_data="a*b"), "is not base64"),
    "an authority twice": Case(config(certificate_authority="CA"), "both certificate-authority"),
    "an authority, unverified": Case(config(insecure_skip_tls_verify=True), "insecure-skip"),
    "an authority that is no PEM": Case(config(certificate_authority_data="YWJj"), "no valid PEM"),
    "no authority": Case(config(**_NO_CA), "is not trusted"),
    "another server name": Case(config(tls_server_name="other.test"), "mismatch"),
    "a certificate with no key": Case(config({"client-certificate": "CERT"}), "no client-key"),
    "another certificate's key": Case(
        config(_PAIR | {"client-certificate-data": "$CA"}), "key values mismatch"
    ),
    "a missing token file": Case(config({"tokenFile": "gone"}), "cannot read tokenFile"),
    "a token and a login": Case(config({"token": "t", "username": "a"}), "both a token and"),
    "v1 with no interactiveMode": Case(config(plugin(interactiveMode=None)), "interactiveMode"),
    "a plugin that needs a terminal": Case(config(plugin(interactiveMode="Always")), "a terminal"),
    "an alpha plugin": Case(config(plugin(f"{V1}alpha1")), "is not supported"),
    "a plugin of another version": Case(
        config(plugin(env=[{"name": "VERSION", "value": f"{V1}beta1"}])), "did not answer in"
    ),
    "a removed provider": Case(
        config({"auth-provider": {"name": "gcp"}}), '"gcp" is not supported'
    ),
    "an unknown proxy scheme": Case(config(proxy_url="ftp://127.0.0.1"), "proxy-url is not"),
}
