from rollsure.core.diff import template_changes


def template(*env, **container):
    variables = [{"name": name, "value": value} for name, value in env]
    return {"spec": {"containers": [{"name": "web", "env": variables, **container}]}}


def test_list_items_are_compared_by_name():
    old, new = template(("A", "1"), ("B", "2")), template(("B", "3"), image="web:2")
    assert template_changes(old, new) == (
        'containers[web].env[A]: removed {"value": "1"}',
        "containers[web].env[B].value: 2 -> 3",
        "containers[web].image: added web:2",
    )


def test_credentials_written_into_a_manifest_are_not_shown():
    secrets = (("DB_PASSWORD", "hunter2"), ("URL", "postgres://shop:hunter2@db/shop"))
    for old in (template(), template(("DB_PASSWORD", "x")), {"spec": {"containers": []}}):
        lines = template_changes(old, template(*secrets))
        assert lines and "hunter2" not in " ".join(lines)
