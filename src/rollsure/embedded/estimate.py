"""An offline dry run, which estimates what the API server would store."""

from rollsure.cluster.protocol import Resource
from rollsure.core import kinds, objects
from rollsure.core.objects import Object
from rollsure.embedded import loading
from rollsure.embedded.api import discovery
from rollsure.embedded.api.server import ApiServer
from rollsure.embedded.clock import WorkQueue


def applied(body: Object, live: Object | None) -> Object:
    """Returns the object after an apply, or raises the ApiError that the server would send."""
    server = ApiServer(WorkQueue(0.0), lambda text: None)
    server.assumed.add(kinds.SERVICE_ACCOUNT)
    version, kind, namespace = body["apiVersion"], body["kind"], objects.namespace(body)
    if all(known.kind != kind for known in server.discovery.resources(version)):
        plural = discovery.plural(kind)
        server.discovery.serve(Resource(version, kind, plural, namespaced=bool(namespace)))
    if namespace:
        loading.ensure_namespace(server, namespace)
    loading.load(server, [live] if live else [])
    return server.apply(body, dry_run=True)
