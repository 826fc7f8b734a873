"""The published schema, made strict, so that a key which it lacks fails a test."""

import json
from importlib import resources

from jsonschema import Draft202012Validator


def _closed(node):
    return {"additionalProperties": False, **node} if "required" in node else node


_TEXT = resources.files("rollsure").joinpath("report.schema.json").read_text()
Draft202012Validator.check_schema(json.loads(_TEXT))
validate = Draft202012Validator(json.loads(_TEXT, object_hook=_closed)).validate
