"""PID 1 of the lab's namespaces. It runs the cluster's programs; when it ends, they all end."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.lab import images, isolation
from tests.lab.config import NODE_IP, PODS, SERVICES
from tests.lab.handle import Lab
from tests.lab.waiting import eventually

_STORES = {
    "etcd": """etcd --data-dir /run/etcd --quota-backend-bytes 4000000000
        --experimental-watch-progress-notify-interval 1s""",
    "containerd": "containerd --config containerd.toml",
    "registry": "docker-registry serve registry.test.yaml",
    "private": "docker-registry serve private.test.yaml",
    "relay": "socat -b 262144 UNIX-LISTEN:api.sock,fork,backlog=1024 TCP:127.0.0.1:{port},nodelay",
    "apiserver": f"""kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port {{port}}
        --advertise-address {NODE_IP} --service-cluster-ip-range {SERVICES}
        --authorization-mode RBAC --client-ca-file ca.crt --allow-privileged
        --tls-cert-file server.crt --tls-private-key-file server.key
        --kubelet-client-certificate admin.crt --kubelet-client-key admin.key
        --kubelet-preferred-address-types InternalIP --service-account-issuer https://lab
        --service-account-key-file sa.key --service-account-signing-key-file sa.key""",
}
_CLIENTS = {
    "controllers": """kube-controller-manager --kubeconfig kubeconfig --leader-elect=false
        --secure-port 0 --service-account-private-key-file sa.key --root-ca-file ca.crt
        --kube-api-qps 200 --kube-api-burst 400""",
    "scheduler": "kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0",
    "kubelet": f"""kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip {NODE_IP}
        --housekeeping-interval 60s""",
    "proxy": f"""kube-proxy --kubeconfig kubeconfig --proxy-mode iptables --cluster-cidr {PODS}
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0
        --conntrack-tcp-timeout-close-wait 0""",
}


def run(lab):
    if os.getpid() != 1:
        sys.exit("The node runs only in namespaces of its own: use `python -m tests.lab up`.")
    isolation.isolate(lab.port)
    running = {_start(lab, name): name for name in _STORES}
    eventually(_can_push, 90)
    images.push_all()
    eventually(lab.is_serving, 120)
    running |= {_start(lab, name): name for name in _CLIENTS}
    while True:
        pid, status = os.wait()  # also reaps the orphans that PID 1 inherits
        name = running.pop(pid, None)
        if name == "apiserver":
            while lab.outage_flag.exists():
                time.sleep(0.1)
            running[_start(lab, name)] = name
        elif name:
            sys.exit(f"{name} ended with status {os.waitstatus_to_exitcode(status)}")


def _start(lab, name):
    command = (_STORES | _CLIENTS)[name].format(port=lab.port).split()
    log = (os.POSIX_SPAWN_OPEN, 1, f"log/{name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    # Not Popen, which would reap a child behind the back of os.wait().
    return os.posix_spawnp(
        command[0], command, os.environ, file_actions=[log, (os.POSIX_SPAWN_DUP2, 1, 2)]
    )


def _can_push():
    with socket.socket() as registry:
        return (
            registry.connect_ex(("127.0.0.1", 5000)) == 0
            and subprocess.run(["ctr", "version"], capture_output=True).returncode == 0
        )


if __name__ == "__main__":
    run(Lab(Path.cwd()))
