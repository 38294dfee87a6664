"""Measure what a function does, and say how that differs from a convolution.

nest        the right loop nest, as three arrays indexed by the same loop variables
calls       calls of the function, and whether a rule predicts them
probing     which products a function adds into which cell
arithmetic  ways to combine those products other than adding them up
addresses   each array's index as a formula of the loop variables
coverage    which passes of the loops are missing or too many
structure   slips that are no change of one formula
fitting     the simplest set of differences that accounts for the products
report      what to say
interface   `examine` itself
"""

from convlab.diagnosis.examination.interface import examine, examine_as
from convlab.diagnosis.examination.result import Examination

__all__ = ["Examination", "examine", "examine_as"]
