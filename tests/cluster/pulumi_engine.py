"""Runs a Pulumi program under the SDK's mocks, with kubectl in place of the provider.

Usage: python pulumi_engine.py PROGRAM up|preview CONFIG_AS_JSON
"""

import json
import runpy
import subprocess
import sys

import pulumi


class Provider(pulumi.runtime.Mocks):
    def new_resource(self, args):
        # Pulumi adds a random ending to a name that the program leaves out.
        obj = {**args.inputs, "metadata": {"name": f"{args.name}-1a2b", **args.inputs["metadata"]}}
        if not pulumi.runtime.is_dry_run():
            command = ["kubectl", "apply", "--server-side", "--field-manager=pulumi-kubernetes"]
            # The SDK hands every number over as a float.
            text = json.dumps(json.loads(json.dumps(obj), parse_float=lambda n: int(float(n))))
            subprocess.run([*command, "-f", "-"], input=text, text=True, check=True)
        return obj["metadata"]["name"], obj

    def call(self, args):
        raise NotImplementedError(args.token)


@pulumi.runtime.test
def run(program):
    runpy.run_path(program)


if __name__ == "__main__":
    pulumi.runtime.set_mocks(Provider(), project="web", preview=sys.argv[2] == "preview")
    pulumi.runtime.set_all_config(json.loads(sys.argv[3]))
    run(sys.argv[1])
