import pytest

from rollsure.core.errors import ChartError
from rollsure.manifests.first_render import FirstRender
from tests.small_charts import write_files


def record(manifest="a", config=None, **chart):
    return {
        "manifest": manifest,
        "config": config,
        "chart": {"metadata": {"version": "1"}, **chart},
    }


@pytest.fixture
def first(tmp_path):
    write_files(tmp_path, {"charts/db/values.yaml": "tag: 1"})
    found = FirstRender(str(tmp_path))
    found.require_same(record(), [])
    return found


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"config": {"tag": 2}}, "values"),
        ({"values": {"tag": 2}}, "values"),
        ({"files": [{"name": "app.conf"}]}, "file app.conf"),
        ({"metadata": {"version": "1", "appVersion": "2"}}, "Chart.yaml"),
    ],
)
def test_other_input_is_refused_if_it_changes_an_object(first, change, named):
    first.require_same(record(**change), [])
    with pytest.raises(ChartError, match=f"the {named} of the chart"):
        first.require_same(record("b", **change), [])


def test_a_random_object_is_refused_only_once_a_subchart_has_changed(first, tmp_path):
    first.require_same(record("b"), [])
    write_files(tmp_path, {"charts/db/values.yaml": "tag: 2"})
    with pytest.raises(ChartError, match="the subcharts of the chart"):
        first.require_same(record("b"), [])


@pytest.mark.parametrize("change", [{"metadata": {"version": "2"}}, {"templates": [{"name": "t"}]}])
def test_another_target_may_have_other_values_but_no_other_chart(first, change):
    first.for_other_target().require_same(record("b", {"tag": 2}), [])
    with pytest.raises(ChartError, match="changed after this run first rendered it"):
        first.for_other_target().require_same(record(**change), [])
