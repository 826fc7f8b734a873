"""The pure rules, on states that a real cluster was in."""

import re

import pytest

from rollsure.diagnosis import owners
from rollsure.diagnosis.object_health import health_of
from rollsure.manifests.read import read_dump
from rollsure.operations.why.dump import why_from
from tests.recorded import reading
from tests.recorded.cases import CASES, FAULTS, LOOKALIKES


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def look(case):
    scene = reading.scene(case.name)
    return health_of(reading.find(scene.snapshot, *case.subject.split("/")), scene)


def test_every_state_has_a_case_and_every_case_a_state():
    assert {file.stem for file in reading.STATES.iterdir()} == {case.name for case in CASES}


@each(FAULTS)
def test_a_fault_gets_its_cause_evidence_and_fix(case):
    found = look(case)
    assert found.is_fault
    symptom = found.symptom
    assert (symptom.code, found.health) == (case.code, case.health)
    assert re.search(
        case.evidence, "\n".join([symptom.summary, *symptom.evidence, *symptom.output])
    )
    assert case.fix in symptom.fix
    assert symptom.log_of or not case.log


@each(LOOKALIKES)
def test_a_lookalike_is_no_fault(case):
    assert look(case).health == case.health
    scene = reading.scene(case.name)
    assert [obj for obj in owners.top_level(scene.snapshot) if health_of(obj, scene).is_fault] == []


@each(CASES)
def test_the_dump_alone_gives_the_same_verdict(case):
    dump = read_dump([reading.path(case.name)])
    survey = why_from(dump)
    cause = survey.report.cause
    assert (cause.code if cause else "") == case.code
    assert (cause.object if cause else case.subject) == case.subject
    assert survey.report.exit_code == bool(case.code)
    assert len(survey.to_json()["objects"]) == len(dump)
