from rollsure.checks.finding import Finding, Severity
from rollsure.core.objects import Ref
from rollsure.output.findings import render, summarise


def finding(
    name="api", rule="no-prestop", severity="warning", file="k8s/app.yaml", line=7, **texts
):
    texts = {"message": f"{name} drops requests.", "fix": "Sleep first.", **texts}
    ref = Ref("apps", "Deployment", "shop", name)
    return Finding(rule, Severity(severity), ref, file, line, **texts)


def test_no_findings_are_said_by_check_and_not_by_a_deploy():
    assert render([]) == ["No findings."]
    assert summarise([]) == []


def test_the_gravest_comes_first_and_repeats_are_named_under_one_example():
    found = [
        finding("a", "no-min-ready-seconds", "note", fix="Wait."),
        finding("a"),
        finding("b", line=20),
        finding("c", line=30),
        finding("d", file="k8s/more.yaml"),
        finding("e", "missing-key", "error", message="No key.", fix="Add it."),
    ]
    assert render(found) == [
        "error missing-key",
        "  k8s/app.yaml:7 Deployment/e",
        "    No key.",
        "    Fix: Add it.",
        "",
        "warning no-prestop (4 times)",
        "  k8s/app.yaml:7 Deployment/a",
        "    a drops requests.",
        "    Fix: Sleep first.",
        "  also in k8s/app.yaml: b:20, c:30",
        "  also in k8s/more.yaml: d:7",
        "",
        "note no-min-ready-seconds",
        "  k8s/app.yaml:7 Deployment/a",
        "    a drops requests.",
        "    Fix: Wait.",
        "",
        "1 error, 4 warnings, 1 note.",
    ]


def test_each_error_is_spelled_out_with_its_own_fix():
    text = "\n".join(render([finding(n, "missing-key", "error", fix=f"Add {n}.") for n in "abcde"]))
    assert all(f"{n} drops requests.\n    Fix: Add {n}." in text for n in "abcde")


def test_a_huge_release_still_fits_a_page():
    lines = render([finding(f"app-{number}") for number in range(10_000)])
    assert len(lines) < 15
    assert lines[-3:] == ["  and 9969 more, which -o json lists", "", "10000 warnings."]
    assert max(map(len, lines)) <= 100


def test_objects_from_no_file_are_named_alone():
    lines = render([finding(name, file="", line=0) for name in "abc"])
    assert (lines[1], lines[4]) == ("  Deployment/a", "  also: b, c")


def test_a_deploy_gets_one_line_for_each_rule():
    found = [finding("a"), finding("a"), finding("b"), finding("c", "missing-key")]
    found += [finding("d", "missing-key", "error", message="No key.")]
    assert summarise(found) == [
        "error missing-key: Deployment/d (k8s/app.yaml:7) and 1 more: No key.",
        "warning no-prestop: Deployment/a (k8s/app.yaml:7) and 1 more: a drops requests.",
    ]


def test_text_from_a_manifest_stays_text_wherever_a_line_wraps():
    for padding in range(85, 100):
        odd = "x" * padding + " ::error::\x1b[2J\n::stop-commands::"
        found = [finding(odd, "missing-key", "error", file=odd, message=odd, fix=odd)] * 22
        for line in (*render(found), *summarise(found)):
            assert line.isprintable()
            assert not line.lstrip().startswith("::")
