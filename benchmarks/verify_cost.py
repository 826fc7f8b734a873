"""What --verify costs the runner on 50 pods, beside the same upgrade without it.

Each pod has a metrics page of 1,300 series, and logs 20 lines a second. The canary has ten pods, so
that as many pods are read as ever are.

    python -m benchmarks.verify_cost
"""

import json

from benchmarks.harness import bench
from tests.builders import config_map, sh, workload

PODS = 50
# The counters follow the clock, so that the node need not serve real requests.
METRICS = r"""#!/bin/sh
printf 'Content-Type: text/plain; version=0.0.4\r\n\r\n'
awk -v t=$(($(date +%s) % 1000000)) 'BEGIN {
  n = split("0.005 0.01 0.025 0.05 0.1 0.25 0.5 1 2.5 5 +Inf", edges, " ")
  f = "http_request_duration_seconds"
  print "# TYPE " f " histogram"
  for (r = 0; r < 50; r++) for (s = 200; s <= 201; s++) {
    l = sprintf("handler=\"/page-%c%c\",code=\"%d\"", 97 + r % 26, 97 + r / 26, s)
    for (e = 1; e <= n; e++) printf "%s_bucket{%s,le=\"%s\"} %d\n", f, l, edges[e], e < 3 ? 0 : t
    printf "%s_sum{%s} %.2f\n%s_count{%s} %d\n", f, l, t / 50, f, l, t
  }
}'
"""
LINE = '{"level":"info","msg":"served","method":"GET","path":"/cart","status":200,"n":%s}\\n'
SERVE = f"""
mkdir -p /tmp/www/cgi-bin; touch /tmp/www/index.html
cp /code/metrics /tmp/www/cgi-bin/; chmod +x /tmp/www/cgi-bin/metrics
while sleep 2; do printf '{LINE}' $(seq 40); done &
trap exit TERM; httpd -f -p 8080 -h /tmp/www & wait
"""


def release(tag):
    app = workload(
        tag=tag,
        spec={"replicas": PODS},
        pod={"volumes": [{"name": "code", "configMap": {"name": "code"}}]},
        volumeMounts=[{"name": "code", "mountPath": "/code"}],
        command=sh(SERVE),
        readinessProbe=None,
    )
    announced = {"scrape": "true", "port": "8080", "path": "/cgi-bin/metrics"}
    annotations = {f"prometheus.io/{key}": value for key, value in announced.items()}
    app["spec"]["template"]["metadata"]["annotations"] = annotations
    return [config_map("code", metrics=METRICS), app]


def main():
    deploy = "{rollsure} deploy -f {file} -n {ns} -o json 2>/dev/null"
    with bench() as trial:
        trial.write(release(1))
        trial.time(deploy)
        print(f"{'':10}{'wall':>8}{'CPU':>8}{'of a core':>11}{'peak':>10}  result")
        for tag, name, flags in ((2, "plain", ""), (3, "--verify", "--verify --steps 10")):
            trial.write(release(tag))
            run = trial.time(f"{deploy} {flags}")
            results = [one["result"] for one in json.loads(run.output)["verification"]]
            figures = f"{run.wall:7.0f}s{run.cpu:7.1f}s{run.cpu / run.wall:11.1%}{run.mib:6.0f} MiB"
            print(f"{name:10}{figures}  {' '.join(results)}")


if __name__ == "__main__":
    main()
