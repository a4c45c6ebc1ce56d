import pytest

from wheeltap_edge.rounding import plain, told_apart


@pytest.mark.parametrize(
    ("observed", "expected", "spread", "shown"),
    [
        (1.3049e-05, 2388.137, 1300, ["0", "2388"]),
        (-1e-6, 3.14159, 0.5, ["0", "3.14"]),
        (2388.1312, 2388.0811, 0.07, ["2388.131", "2388.081"]),
        (0.54412, 0.054158, 0.002, ["0.544", "0.0542"]),
        (65535, 0.123456, 0.1, ["65535", "0.123"]),
        (3.21e-7, 1.1e-7, 1e-6, ["0.00000032", "0.00000011"]),
        (1e300, 12_000_000_000.4, 5e3, ["1e+300", "12000000000"]),
    ],
)
def test_a_reading_and_its_expectation_keep_the_digits_that_matter(
    observed, expected, spread, shown
):
    assert [plain(value) for value in told_apart(observed, expected, spread)] == shown
