import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollsure.core import selectors
from rollsure.core.errors import InputError
from rollsure.core.selectors import Requirement

LABELS = {"app": "api", "example.com/tier": "web", "blank": ""}

keys = st.sampled_from(["app", "tier", "track", "example.com/zone"])
values = st.sampled_from(["a", "b", "c-1", "v1.2"])
requirements = st.builds(
    Requirement,
    keys,
    st.sampled_from(["In", "NotIn"]),
    st.lists(values, min_size=1, max_size=3, unique=True).map(tuple),
) | st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(()))
any_selector = st.lists(requirements, max_size=3).map(tuple)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("app=api", True),
        ("app == api", True),
        ("app=web", False),
        ("app!=api", False),
        ("absent!=api", True),
        ("app in (web, api)", True),
        ("app notin (web,api)", False),
        ("absent in (api)", False),
        ("absent notin (api)", True),
        ("example.com/tier", True),
        ("!app", False),
        ("!absent", True),
        ("blank=", True),
        ("absent=", False),
        ("app in (api,web),example.com/tier=web", True),
        ("app in (api,web),example.com/tier=db", False),
    ],
)
def test_a_written_selector_matches_as_in_kubernetes(text, expected):
    assert selectors.matches(selectors.parse(text), LABELS) is expected


@pytest.mark.parametrize("text", ["=api", "app=a b", "app in (a", "app in a", "app=api,", "a=b=c"])
def test_a_malformed_selector_is_refused_and_quoted(text):
    with pytest.raises(InputError) as refusal:
        selectors.parse(text)
    assert repr(text) in str(refusal.value)


def test_a_label_selector_joins_its_labels_and_expressions():
    selector = {
        "matchLabels": {"tier": "web", "app": "api"},
        "matchExpressions": [
            {"key": "track", "operator": "NotIn", "values": ["canary", "beta"]},
            {"key": "legacy", "operator": "DoesNotExist", "values": None},
        ],
    }
    text = selectors.to_text(selectors.from_object(selector))
    assert text == "app=api,tier=web,track notin (canary,beta),!legacy"


@settings(deadline=None)
@given(any_selector)
def test_a_selector_reads_back_from_its_text(selector):
    assert selectors.parse(selectors.to_text(selector)) == selector


@settings(deadline=None)
@given(st.lists(any_selector, max_size=8), st.dictionaries(keys, values), st.integers(1, 3))
def test_a_cover_is_small_and_misses_nothing(given_selectors, labels, most):
    cover = selectors.cover(given_selectors, most=most)
    assert len(cover) <= most
    if any(selectors.matches(one, labels) for one in given_selectors):
        assert any(selectors.matches(one, labels) for one in cover)


@pytest.mark.parametrize(
    ("count", "expected"),
    [(2, ["app=0", "app=1"]), (4, ["app in (0,1,2,3)"]), (51, ["app"])],
)
def test_a_cover_widens_only_as_far_as_it_must(count, expected):
    cover = selectors.cover(selectors.from_labels({"app": str(n)}) for n in range(count))
    assert [selectors.to_text(one) for one in cover] == expected
