import pickle
from argparse import Namespace

import pytest

from gpucp.cli.flags import with_flags
from gpucp.errors import InputError, TooLargeError

OPTIONS = Namespace(train_size=0.5, header=None, wave=1, groups=None, missing=None)


@pytest.mark.parametrize(
    ("message", "parameters", "shown"),
    [
        ("train_size must be 1, got 'train_size'", ["train_size"], "--train-size must be 1, got 'train_size'"),
        ("column 'pass ids= now' is odd; pass ids=", ["ids="], "column 'pass ids= now' is odd; pass --id"),
        ("give one of wave and train_size", ["train_size", "wave"], "give one of --wave and --train-size"),
        ("wave is 4, and the last wave is 3", ["wave"], "--wave is 4, and the last wave is 3"),
        ("pass header=True or header=False", ["header=True", "header=False"], "pass --header or --no-header"),
        ('groups="wave" needs waves', ['groups="wave"'], "--groups wave needs waves"),
        ("name source= and target=", ["source= and target="], "name --edge-columns"),
        ("wave: 7 is not a node", ["wave:"], "--wave: 7 is not a node"),
        ("pass missing={'my age': [-9, 99]}", ["missing={'my age': [-9, 99]}"], "pass --missing 'my age=-9,99'"),
        ("pass missing=-9 or missing=''", ["missing=-9", "missing=''"], "pass --missing=-9 or --missing ''"),
        ("train_size is not carried", [], "train_size is not carried"),
        ("max_depth must be 1", ["max_depth"], "max_depth must be 1"),
    ],
)  # fmt: skip
def test_only_the_parameters_become_options(message, parameters, shown):
    assert with_flags(InputError(message, *parameters), OPTIONS) == shown


def test_an_error_keeps_its_parameters_and_its_file_through_pickling():
    error = pickle.loads(pickle.dumps(TooLargeError("wave is too deep", "wave").about("my wave")))
    assert (type(error), str(error)) == (TooLargeError, "my wave: wave is too deep")
    assert with_flags(error, OPTIONS) == "my wave: --wave is too deep"
