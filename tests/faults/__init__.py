"""A proxy in front of an API server that misbehaves on demand. It shares no code with rollsure.

    with FaultProxy(lab.kubeconfig, tmp_path) as proxy:
        proxy.answer("PATCH .*/deployments/", 429, retry_after=1, times=2)
        proxy.after("PATCH .*/configmaps/(?!.*dryRun)", lambda request: process.kill())
        run(["rollsure", "--kubeconfig", proxy.kubeconfig(), ...])
        assert len(proxy.seen("DELETE ")) == 0

A pattern is searched for in `METHOD /path?query`, with the query decoded; a function of the request
serves too. A rule fires `times` times (once; None for always) after letting `skip` matches pass.
The proxy runs in a thread of its own, so its methods work from plain and from async tests.
"""

from tests.faults.proxy import FaultProxy
from tests.faults.server import FaultServer, status

__all__ = ["FaultProxy", "FaultServer", "status"]
