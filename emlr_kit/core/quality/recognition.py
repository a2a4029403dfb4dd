"""Recognising the numbers that a logger writes when it has no reading."""

import re

# Rows of nines or eights, the ends of 16- and 32-bit integers, and the end of float32.
_CODE_LIKE = re.compile(r"-?(9\.?){3,}|-?(8\.?){3,}|-99|-?3276[78]|65535|-?214748364[78]|.*e\+3\d")
_FLOAT32_DIGITS = 6  # that survive in a float32 column, which holds 999.9 as 999.900024


def is_code_like(value: float) -> bool:
    """Whether a number is spelt as fault codes are. That alone does not make it one."""
    return any(_CODE_LIKE.fullmatch(f"{value:.{digits}g}") for digits in (10, _FLOAT32_DIGITS))
