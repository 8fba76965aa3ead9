"""Why a point was removed."""

from enum import IntEnum


class Reason(IntEnum):
    """`REASON_NAMES` names those from 0 up whose points can be drawn."""

    KEPT = -1
    FAR = 0
    SPARSE = 1
    DETACHED = 2
    COLOUR = 3
    NOT_FINITE = 4


#: The point array that holds each removed point's reason.
REASON_ARRAY = "Reason"
REASON_NAMES = ("Far", "Sparse", "Detached", "Colour")
