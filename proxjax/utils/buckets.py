"""Coarse sizes, to which data are padded so that similar shapes share a compiled program."""


def round_up_to_bucket(count: int, significant_bits: int = 2) -> int:
    """Return the next positive integer with at most `significant_bits`. By default these are 2ᵏ and 3·2ᵏ."""
    unit = 1 << max(count.bit_length() - significant_bits, 0)
    return max(-(-count // unit) * unit, 1)
