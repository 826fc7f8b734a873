"""A web app that is instrumented with the real libraries. Tests run it here and in pods.

    instrumented_app.py prometheus|opentelemetry

/cart answers 200 and /checkout answers 500. The metrics are at $METRICS_PATH, or /metrics.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client

STATUSES = {"/cart": 200, "/healthz": 200, "/checkout": 500}
SECONDS = 0.03


def prometheus(registry):
    """Returns a function that records one served request, and the call that it makes."""
    options = {"registry": registry}
    labels = ["handler", "code"]
    served = prometheus_client.Counter("shop_requests", "Requests.", labels, **options)
    timed = prometheus_client.Histogram("shop_request_seconds", "Time.", ["handler"], **options)
    calls = prometheus_client.Counter("http_client_requests", "Calls.", labels, **options)

    def record(route, status):
        served.labels(route, status).inc()
        timed.labels(route).observe(SECONDS)
        calls.labels("/prices", 503).inc()

    return record


def opentelemetry(registry):
    from opentelemetry.exporter.prometheus import PrometheusMetricReader
    from opentelemetry.sdk.metrics import MeterProvider

    provider = MeterProvider([PrometheusMetricReader(registry=registry)], shutdown_on_exit=False)
    meter = provider.get_meter("shop")
    edges = {"explicit_bucket_boundaries_advisory": [0.005, 0.025, 0.05, 0.1, 1]}
    served = meter.create_histogram("http.server.request.duration", "s", **edges)
    calls = meter.create_histogram("http.client.request.duration", "s", **edges)

    def record(route, status):
        error = {"error.type": str(status)} if status >= 500 else {}
        served.record(SECONDS, {"http.route": route, "http.response.status_code": status, **error})
        calls.record(1, {"server.address": "prices", "http.response.status_code": 503})

    return record


def serve(record):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_scrape = self.path == os.environ.get("METRICS_PATH", "/metrics")
            body = prometheus_client.generate_latest() if is_scrape else b""
            status = 200 if is_scrape else STATUSES.get(self.path, 404)
            record(self.path, status)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer(("", 8080), Handler).serve_forever()


LIBRARIES = {"prometheus": prometheus, "opentelemetry": opentelemetry}

if __name__ == "__main__":
    serve(LIBRARIES[sys.argv[1]](prometheus_client.REGISTRY))
