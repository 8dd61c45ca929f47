import pytest


def sampled(cases, *sample):
    """Returns the cases as test parameters, of which `make test` runs only the sample."""
    return [pytest.param(case, marks=() if case in sample else pytest.mark.long) for case in cases]
