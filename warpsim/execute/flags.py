"""An instruction's flags and relations as plain integers, which is how compiled code tests them."""

from warpsim.program.modes import Relation
from warpsim.program.opcodes import Flag

ELECTED = Flag.ELECTED.value
FINITE = Flag.FINITE.value
FLUSH = Flag.FLUSH.value
INTEGRAL = Flag.INTEGRAL.value
KEEP_NAN = Flag.KEEP_NAN.value
LOCAL = Flag.LOCAL.value
NEGATE_GUARD = Flag.NEGATE_GUARD.value
NEGATE_PRODUCT = Flag.NEGATE_PRODUCT.value
PACKED = Flag.PACKED.value
RELU = Flag.RELU.value
SATURATE = Flag.SATURATE.value
TRANSPOSE = Flag.TRANSPOSE.value
TRANSPOSE_B = Flag.TRANSPOSE_B.value
VOLATILE = Flag.VOLATILE.value
WRAP = Flag.WRAP.value

LESS, EQUAL, GREATER, UNORDERED = (relation.value for relation in Relation)
