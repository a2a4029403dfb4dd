"""Terms: numbers that are derived from readings and time, such as a lag.

`protocol` says what a kind of term gives, and `registry` lists the kinds. Everything else in the
package reaches a term through the protocol: `stepping` runs terms in kernels, and `formulas`
describes them to the exports and the explorer.
"""

from emlr_kit.core.terms.protocol import Term
from emlr_kit.core.terms.stepping import PackedTerms, advance

__all__ = ["PackedTerms", "Term", "advance"]
