"""The states to record: what `kubectl apply` leaves behind."""

from tests.recorded.container_faults import CONTAINER_FAULTS
from tests.recorded.lookalikes import LOOKALIKES
from tests.recorded.other_faults import OTHER_FAULTS

FAULTS = CONTAINER_FAULTS + OTHER_FAULTS
CASES = FAULTS + LOOKALIKES
