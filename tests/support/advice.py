"""Following an error's advice to the letter."""

import pytest

from gpucp import InputError


def advice(read, *arguments, cause, **options):
    """The keyword arguments that the error proposes, a dict for each, in the message's order."""
    with pytest.raises(InputError, match=cause) as caught:
        read(*arguments, **options)
    assert all(parameter in str(caught.value) for parameter in caught.value.parameters)
    return [eval(f"dict({text})") for text in caught.value.parameters if not text.endswith("=")]
