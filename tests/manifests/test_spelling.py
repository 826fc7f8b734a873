import pytest

from rollsure.core.spelling import corrections
from tests.manifests.samples import load, pod, thing


@pytest.mark.parametrize(
    ("text", "path", "meant"),
    [
        ("imag: a", ("imag",), "image"),
        ("evn: []", ("evn",), "env"),
        ("readynessProb: {}", ("readynessProb",), "readinessProbe"),
        ("image_pull_policy: Always", ("image_pull_policy",), "imagePullPolicy"),
        ("resources: {limit: {}}", ("resources", "limit"), "limits"),
        ("livenessProbe: {httpget: {}}", ("livenessProbe", "httpget"), "httpGet"),
    ],
)
def test_a_near_miss_gets_the_name_that_was_meant(text, path, meant):
    assert corrections(load(pod(text))[0]) == [
        (("spec", "containers", 0, *path), f"Did you mean {meant}?")
    ]


@pytest.mark.parametrize(
    "text",
    [
        pod("checkpointPolicy: Always"),
        pod(spec="  nodeSelector: {nodeNam: a}"),
        thing(rest="kinds: []\nspec: {replica: 1}"),
    ],
)
def test_new_fields_and_free_keys_are_not_misspellings(text):
    assert corrections(load(text)[0]) == []


def test_the_metadata_of_any_kind_is_known():
    (manifest,) = load(thing(rest="  lables: {}"))
    assert corrections(manifest) == [(("metadata", "lables"), "Did you mean labels?")]
