"""The lab's certificates and configuration files."""

import base64
import json

import yaml

NODE = "node-1"
NODE_IP = "10.88.0.1"
PODS = "10.88.0.0/16"
SERVICES = "10.96.0.0/16"
REGISTRIES = {"registry.test": "127.0.0.1:5000", "private.test": "127.0.0.1:5001"}

_CONTAINERD = """\
version = 2
root = "/var/lib/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "{state}/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.test/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "{state}/cni"
  [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "{state}/hosts"
"""
_BRIDGE = {
    "type": "bridge",
    "bridge": "cni0",
    "isGateway": True,
    "hairpinMode": True,
    "ipam": {
        "type": "host-local",
        "dataDir": "/run/cni-ipam",
        "subnet": PODS,
        "routes": [{"dst": "0.0.0.0/0"}],
    },
}


def write(state, port):
    _write_certificates(state)
    admin = {
        "client-certificate-data": _encoded(state / "admin.crt"),
        "client-key-data": _encoded(state / "admin.key"),
    }
    network = {"cniVersion": "0.4.0", "name": "lab", "plugins": [_BRIDGE]}
    files = {
        "kubeconfig": kubeconfig(f"https://127.0.0.1:{port}", state / "ca.crt", admin),
        "kubelet.yaml": yaml.safe_dump(_kubelet(state)),
        "containerd.toml": _CONTAINERD.format(state=state),
        "cni/10-lab.conflist": json.dumps(network),
    }
    for host, address in REGISTRIES.items():
        files[f"hosts/{host}/hosts.toml"] = (
            f'server = "http://{address}"\n[host."http://{address}"]\n'
        )
        files[f"{host}.yaml"] = yaml.safe_dump(_registry(state, host))
    for name, text in files.items():
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(text)
    (state / "kubeconfig").chmod(0o600)


def kubeconfig(server, ca, user):
    cluster = {"server": server, "certificate-authority-data": _encoded(ca)}
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "admin", "user": user}],
        }
    )


def _encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def _write_certificates(state):
    import trustme

    ca = trustme.CA()
    ca.cert_pem.write_to_path(state / "ca.crt")
    issued = {
        "server": ca.issue_cert("localhost", "127.0.0.1", NODE_IP, "10.96.0.1"),
        "admin": ca.issue_cert("admin", common_name="admin", organization_name="system:masters"),
        "sa": ca.issue_cert("service-accounts"),
    }
    for name, certificate in issued.items():
        certificate.cert_chain_pems[0].write_to_path(state / f"{name}.crt")
        certificate.private_key_pem.write_to_path(state / f"{name}.key")


def _registry(state, host):
    login = {"htpasswd": {"realm": "lab", "path": f"{state}/htpasswd"}}
    return {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": f"{state}/images"}},
        "http": {"addr": REGISTRIES[host]},
        **({"auth": login} if host == "private.test" else {}),
    }


def _kubelet(state):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {
            "x509": {"clientCAFile": f"{state}/ca.crt"},
            "anonymous": {"enabled": False},
            "webhook": {"enabled": False},
        },
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "resolvConf": "",
        "clusterDNS": ["10.96.0.10"],  # nothing answers there: reach a Service by its address
        "volumePluginDir": f"{state}/volume-plugins",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        "featureGates": {"KubeletInUserNamespace": True},  # tolerates a missing CAP_SYS_RESOURCE
        # Many tests share the node, and must not throttle one another.
        "maxPods": 250,
        "registryPullQPS": 0,
        "serializeImagePulls": False,
        "kubeAPIQPS": 200,
        "kubeAPIBurst": 400,
        "eventRecordQPS": 200,
        "eventBurst": 400,
    }
