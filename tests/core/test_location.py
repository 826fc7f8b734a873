import pytest

from rollsure.core.location import Location


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Run `rollsure rollback -n a-1 --to 2`.",
            "Run `rollsure rollback -n a-1 --context 'eu 1' --to 2`.",
        ),
        (
            "Then: kubectl delete pod/a -n shop",
            "Then: kubectl delete pod/a -n shop --context 'eu 1'",
        ),
        ("`helm rollback a 1 -n shop`", "`helm rollback a 1 -n shop --kube-context 'eu 1'`"),
        ("`helm uninstall` would delete it. Check -n and more.", None),
    ],
)
def test_a_command_that_names_a_namespace_gets_the_context_once(text, expected):
    add = Location("eu 1").added_to_commands
    assert add(text) == add(add(text)) == (expected or text)
    assert Location().added_to_commands(text) == text
