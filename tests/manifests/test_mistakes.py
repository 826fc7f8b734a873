import pytest

from tests.manifests.samples import json_thing, pod, refusal, thing

DEPLOYMENT = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: a\nspec:\n"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"
TEMPLATE = ("template", "rollsure helm upgrade --install")

# The text, its line, a part of the cause and a part of the fix.
MISTAKES = [
    (thing(rest="\tlabels: {}\n"), 5, "tab", "spaces"),
    (thing(rest="x:\n\t- a\n"), 6, "tab", "spaces"),
    (thing(rest="x:\n\xa0\xa0- a\ny: 1\n"), 6, "non-breaking", "spaces"),
    (thing(rest="x: {{ .Values.x }}\n"), 5, *TEMPLATE),
    (thing(rest="x: {{ .Values.x }}:{{ .Values.y }}\n"), 5, *TEMPLATE),
    (thing(rest="x: { { .Values.x } }\n"), 5, *TEMPLATE),
    (thing(rest='  {{- include "labels" . | nindent 4 }}\n'), 5, *TEMPLATE),
    (thing(rest="{{ end }}\nx: 1\n"), 5, *TEMPLATE),
    (thing(rest="{% if x %}\nx: 1\n"), 5, *TEMPLATE),
    ("{{- if .Values.on }}\n" + thing(), 1, *TEMPLATE),
    ("{{/* note */}}\n" + thing(), 1, *TEMPLATE),
    (thing("'{{ .Release.Name }}'"), 4, *TEMPLATE),
    (thing(rest="  labels:\n    v: v{{ .Chart.Version }}\n"), 6, *TEMPLATE),
    (pod().replace("app:1", "app:{{ tag }}"), 8, *TEMPLATE),
    (DEPLOYMENT + "  replicas: '{{ n }}'", 6, *TEMPLATE),
    (DEPLOYMENT + "  replicas: ${COUNT}", 6, "spec.replicas must be a whole number", "envsubst"),
    (thing(rest="x: '{{ fine }}'\ny: a: b\n"), 6, "invalid YAML", "quote"),
    (thing(rest="x:1\n\n\ny: 2\n"), 5, "invalid YAML", "space after the colon"),
    (thing(rest="x: 'a\ny: 2\nz: 3\n"), 5, "invalid YAML", "Close the quote"),
    (thing(rest="x: [a, b\ny: 2\n"), 6, "starts on line 5", "Close the bracket"),
    (thing(rest=" x: 1\n"), 5, "invalid YAML", "Line up"),
    (thing(rest='x: "C:\\dir"\n'), 5, "invalid YAML", "backslash"),
    (thing(rest="<<<<<<< HEAD\nx: 1\n=======\nx: 2\n>>>>>>> b\n"), 5, "merge conflict", "Resolve"),
    (thing(rest="x: é\ny: \x1b[0m\n"), 6, "U+001B", "Remove"),
    (thing(rest="x: caf").encode() + b"\xe9", 5, "not UTF-8", "UTF-8"),
    (thing(rest="x: &a 1\n---\n") + thing("b", "x: *a"), 11, "no anchor", "---"),
    (thing(rest="x: &a [*a]"), 5, "its own anchor", "Remove"),
    (thing(rest="x: {<<: 1}"), 5, "not a mapping", "*anchor"),
    (thing(rest="x: !%ED%A0%80 a"), 1, "!tag", "quotes"),
    (f"```yaml\n{thing()}```", 1, "Markdown", "Remove"),
    (f"// ours\n{json_thing().replace(':', ': ')}", 1, "comments", "Remove"),
    (thing().replace("kind: ", "kind:\xa0"), 2, "non-breaking", "plain spaces"),
    (DEPLOYMENT.replace("Deployment", "deployment"), 2, "'deployment' is unknown", "Deployment?"),
    (DEPLOYMENT.replace("apps/v1", "v1"), 1, "has no kind Deployment", "Use apps/v1."),
    (thing(rest="  annotations: {rollsure/waitfor: a}"), 5, "unknown", "rollsure/wait-for?"),
    (thing(rest="  annotations: {rollsure.io/rollback: a}"), 5, "unknown", "rollsure/rollback?"),
    (thing(rest="x: .inf"), 5, "infinity", "quotes"),
    (thing(rest="x: {null: 1}"), 5, "key is empty or null", "quotes"),
    (thing(rest="x: {[a]: 1}"), 5, "key is a list", "quotes"),
    (thing(rest="x: !!int a"), 5, "!!int", "Remove"),
    (thing(rest="x: !!binary a"), 5, "base64", "Encode"),
    (thing() + "---" + thing("b"), 5, "follow ---", "next line"),
    (thing() + "...\n" + thing("b"), 6, "would be ignored", "---"),
    (" apiVersion: t/v1\n kind: T\n metadata: {name: a}\nspec: {}", 4, "be ignored", "column"),
    ("Pulled chart\n---\n" + thing(), 1, "found plain text", "messages"),
    (f"[{json_thing()}]", 1, "found a list", "List"),
    ("kind: List\nitems:\n  a: b", 2, "items must be a list", "dash"),
    (f"kind: List\nitems:\n- {json_thing()}\n-", 4, "found nothing", "apiVersion"),
    ('{\n"kind": "T"\n"apiVersion": "v1"}', 3, "invalid JSON", "commas"),
    (json_thing() + "\n" + json_thing("b")[:-1], 2, "invalid JSON", "brackets"),
    (json_thing(rest=',\n// scale\n"x": 1'), 2, "invalid JSON", "comments"),
    ("Pulled: a\n---\n" + thing(), 1, "not a Kubernetes object", "messages"),
    ("kind: Pod", 1, "apiVersion is missing", "Add"),
    (thing().replace("apiVersion", "apiversion"), 1, "apiversion is not a field", "apiVersion?"),
    (thing().replace("metadata", "metdata"), 3, "metdata is not a field", "metadata?"),
    (thing().replace("/v1", "/v1/x"), 1, "is not a version", "apps/v1"),
    (thing().replace("  name", "name"), 3, "metadata is missing", "indentation"),
    (thing("''"), 4, "metadata.name is missing", "Add"),
    (thing("123"), 4, "metadata.name must be a string, not a number", "quotes"),
    (thing("../b"), 4, "may not hold /", "Rename"),
    (thing().replace("name", "generateName"), 4, "generateName", "metadata.name"),
    (thing(rest="  namespace: no\n"), 5, "namespace must be a string, not a boolean", "off"),
    (thing(rest="  labels:\n    a.b/c: 1.0\n"), 6, "labels[a.b/c] must be a string", "quotes"),
    (thing(rest="  annotations: [a]\n"), 5, "must be a mapping, not a list", "dashes"),
    (pod("env:\n- name: P\n  value: 8080"), 11, "Pod/a: spec.containers[0].env[0].value", "quotes"),
    (pod("env:\n- name: P\n- value: a"), 11, "env[1].name is missing", "dashes"),
    (pod("env:\n- nmae: P"), 10, "nmae is not a field", "name?"),
    (pod("env: [A=b]"), 9, "env[0] must be a mapping, not a string", "key: value"),
    (pod().replace("- name", "  name"), 6, "containers must be a list, not a mapping", "dash"),
    (pod("command: sleep 1"), 9, "command must be a list", "dash"),
    (pod("args: [sleep, 1]"), 9, "args[1] must be a string", "quotes"),
    (pod("ports:\n- containerPort: '80'"), 10, "whole number, not a string", "without quotes"),
    (pod("resources:\n  limits:\n    memory: 512MB"), 11, "memory is not a quantity", "512Mi"),
    (pod(spec="  hostNetwork: 'true'"), 9, "must be a boolean", "without quotes"),
    (DEPLOYMENT + "  replicas: yes", 6, "whole number, not a boolean", "digits"),
    (DEPLOYMENT + "  replicas: 1.5", 6, "whole number, not a fraction", "digits"),
    (DEPLOYMENT + "  strategy: Recreate", 6, "strategy must be a mapping", "key: value"),
    (DEPLOYMENT + "  strategy: {rollingUpdate: {maxSurge: one}}", 6, "percentage", "25%"),
    (DEPLOYMENT + "  selector: {matchExpressions: [{key: a}]}", 6, "operator is missing", "Add"),
    (SECRET + "data:\n  k: aGk", 6, "data.k is not base64", "stringData"),
    (
        DEPLOYMENT.replace("apps/v1", "extensions/v1beta1"),
        1,
        "removed in Kubernetes 1.16",
        "apps/v1",
    ),
    (pod().replace("v1\nkind: Pod", "batch/v1beta1\nkind: CronJob"), 1, "1.25", "Use batch/v1."),
    (
        thing() + "---\n" + thing().replace("v1", "v2"),
        6,
        "twice; it is also at <stdin>:1",
        "Remove",
    ),
    ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", 1, "Kustomize", "-k"),
]


@pytest.mark.parametrize(("text", "line", "cause", "fix"), MISTAKES)
def test_a_mistake_is_named_with_its_line_and_a_fix(text, line, cause, fix):
    error = refusal(text)
    assert error.summary.startswith(f"<stdin>:{line}: ")
    assert cause in error.summary
    assert fix in error.fix


@pytest.mark.parametrize(
    "rest",
    [
        "data: {k: hunter2!}",
        "data: hunter2",
        "data: [hunter2]",
        "stringData: {k: [hunter2]}",
        "stringData: {k: {hunter2}}",
        "stringData: {k: {{hunter2}}}",
        "stringData:\n  k: *hunter2",
        "stringData:\n  k: @hunter2",
        "stringData:\n  k: hunter2: x",
        'stringData:\n  k: "hunter2',
        'stringData:\n  k: "\\qhunter2"',
        "stringData:\n  k: !!int hunter2",
        "stringData:\n  k: !hunter2!x y",
        "stringData:\n\tk: hunter2",
        "---\nhunter2",
        "--- hunter2",
    ],
)
def test_no_error_holds_a_secrets_value(rest):
    error = refusal(SECRET + rest)
    assert "hunter2" not in f"{error.summary} {error.fix} {error.evidence}"
    assert error.__cause__ is None and (error.__suppress_context__ or not error.__context__)
