"""A way to make a container wait for the test, where a sleep would race the kubelet."""

from tests.builders import mount


class Cue:
    """A file on the node. A container that has `mount` waits for it with the script `AWAIT`."""

    AWAIT = "until [ -e /data/cue ]; do sleep 0.5; done"

    def __init__(self, folder):
        self._file = folder / "cue"
        self.mount = mount(hostPath={"path": str(folder), "type": "Directory"})

    def give(self):
        self._file.touch()
