import numpy as np
import pytest

from infrasharp import InputError, register, upsample


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rig", np.eye(3)),
        ("rig", {"baseline": 1}),
        ("align", "no"),
        ("align", np.eye(3)),
        ("strict", "false"),
        ("keep", ["features"]),
        ("repair", "off"),
        ("repair", np.zeros((32, 40), bool)),
        ("device", np.arange(2)),
        ("dark", {"level": 1}),
        ("flat", 3),
    ],
)
def test_option_of_wrong_type_is_rejected_by_name(pair, name, value):
    with pytest.raises(InputError, match=name):
        upsample(*pair, **{name: value})


def test_register_rejects_array_as_scene(pair):
    with pytest.raises(InputError, match="open_scene"):
        register(pair[0])
