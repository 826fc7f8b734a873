"""The warning that `helm template` may have generated a new password."""

import io

import pytest
import yaml

from rollsure.core.helm_output import is_rendered_by_helm
from rollsure.manifests.read import read
from tests.builders import config_map, secret
from tests.harness import warned, with_scenario

SOURCE = "---\n# Source: shop/charts/db/templates/secret.yaml\n"
WARNING = "`helm template` has no `lookup`"


def labelled(obj, labels):
    return {**obj, "metadata": {**obj["metadata"], "labels": labels}}


def piped(*objects, before="---\n"):
    text = "".join(before + yaml.safe_dump(obj) for obj in objects)
    return read(["-"], stdin=io.BytesIO(text.encode()))


@pytest.mark.parametrize(
    ("before", "labels", "expected"),
    [
        (SOURCE, {}, True),
        ("", {"helm.sh/chart": "shop-1.0.0"}, True),
        ("", {"app.kubernetes.io/managed-by": "Helm"}, True),
        ("# Source: the wiki\n", {"app.kubernetes.io/managed-by": "kustomize"}, False),
    ],
)
def test_helms_output_is_known_by_its_comments_or_labels(before, labels, expected):
    (manifest,) = piped(labelled(config_map(), labels), before=before)
    assert is_rendered_by_helm(manifest) == expected


@with_scenario
async def test_only_a_replaced_value_is_warned_of_and_by_its_key(scenario):
    async def deploy(**data):
        return await scenario.deploy(*piped(secret(user="shopper", **data), before=SOURCE))

    assert not warned(await deploy(password="first-one"), WARNING)
    assert not warned(await deploy(password="first-one"), WARNING)
    (warning,) = (await deploy(password="second-one")).warnings
    assert f"a new value for password. {WARNING}" in warning
    assert "rollsure helm upgrade --install" in warning
    assert "-one" not in warning
    assert not warned(await deploy(token="third-one"), WARNING)


@with_scenario
async def test_other_manifests_and_a_rollback_get_no_such_warning(scenario):
    marks = {"helm.sh/chart": "shop-1.0.0"}
    for password in ("first-one", "second-one"):
        report = await scenario.deploy(
            *piped(labelled(secret(password=password), marks)), release="app"
        )
    assert warned(report, WARNING)
    assert not warned(await scenario.rollback(), WARNING)
    report = await scenario.deploy(*piped(secret(password="third-one")), release="app")
    assert not warned(report, WARNING)
