"""Delimited text."""

import numpy as np
import pytest

from infrasharp import InputError, read

EXPECTED_VALUES = [[21.5, -3.25, 7, 1], [22, 23.125, np.nan, 2], [1e-3, 5, 6, 4]]


@pytest.mark.parametrize(
    ("text", "encoding", "units"),
    [
        ("21.5,-3.25,7,1\n22,23.125,,2\n1e-3,5,6,4", "utf-8-sig", None),
        (
            "4,3\r\n21.5,-3.25,7,1,\r\n22,23.125,NaN,2,\r\n\r\n0.001,5,6,4,\r\n,,,,\r\n",
            "ascii",
            None,
        ),
        (
            "Datei: a.jpg;;;\nEinheit: °C\n\n21,5;-3,25;7;1;\n22;23,125;;2;\n0,001;5;6;4;\n",
            "cp1252",
            "degC",
        ),
        ("Temperature [K]\n21.5\t-3.25\t7\t1\n22\t23.125\t\t2\n0.001\t5\t6\t4\n", "utf-16", "K"),
        ('Frame 1,"21,5","-3,25",7,1\n,22,"23,125",,2\n,"0,001",5,6,4\n', "utf-8", None),
        (",0,1,2,3\n0,21.5,-3.25,7,1\n1,22,23.125,,2\n2,0.001,5,6,4\n", "utf-8", None),
        ("  21.5  -3.25 7 1\n22 23.125 nan 2\n0.001 5 6 4\nExported by a camera\n", "utf-8", None),
        ("Unit: ℃\n21.5,-3.25,\uff17,1\n22,23.125,inf,2\n0.001,5,6,4\n", "utf-8", "degC"),
        ("Unit: ºC\n21.5,-3.25,7,1\n22,23.125,,2\n0.001,5,6,4\n", "utf-8", "degC"),
        ("X/Y,0,1,2,3\n0,21.5,-3.25,7,1\n1,22,23.125,,2\n2,0.001,5,6,4\n", "utf-8", None),
        ("y,a,b,c,d\n-,-,-,-,-\n0,21.5,-3.25,7,1\n1,22,23.125,,2\n2,0.001,5,6,4\n", "utf-8", None),
    ],
)
def test_table_dialect_and_units_are_detected(tmp_path, text, encoding, units):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    image = read(tmp_path / "a.csv")
    np.testing.assert_array_equal(image, EXPECTED_VALUES)
    assert image.attrs.get("units") == units


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5,2,3\n4,5,6.5\n7,8\n", "line 3"),
        ("5,4\n1.5,2,3,4,5\n4,5,6.5,7,8\n", "declares a size"),
        ("21,05,22,5\n21,1,22,75\n", "decimal mark"),
        ("1.234,5;2;3\n1;2;3\n", "thousands"),
        ("1.5,2,3\n4,5,6.5\nFrame 2\n1.5,2,3\n4,5,6.5\n", "one complete frame"),
        ('"15,822","7,458"\n"9,961",999\n', "line 1 .* '15,822'.* thousands separator"),
        ("15.822;7.458\n9.961;8.500\n", "thousands separator"),
        ("Frame 1,1.5,2,3\n,4,5,6\nFrame 2,1.5,2,3\n,4,5,6\n", "line 3 .* another frame"),
        ("no numbers here", "no table"),
    ],
)
def test_ambiguous_table_is_rejected_with_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("15\xa0822;7\u202f458\n9'961;999\n", [[15822, 7458], [9961, 999]]),
        ("15,822;7,458\n9,961;8,500\n", [[15.822, 7.458], [9.961, 8.5]]),
        ("15.822,7.458\n9.961,8.500\n", [[15.822, 7.458], [9.961, 8.5]]),
        ("[°C]\n15.822;7.458\n9.961;8.500\n", [[15.822, 7.458], [9.961, 8.5]]),
        ('Frame 1,"15,822","7,458"\n,"9,961","8,500"\n', [[15.822, 7.458], [9.961, 8.5]]),
    ],
)
def test_unambiguous_groups_of_three_digits_are_read(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(read(tmp_path / "a.csv"), expected)


def test_row_indices_in_last_column_are_dropped(tmp_path):
    (tmp_path / "a.csv").write_text("1.5,2.5,0\n3.5,4.5,1\n5.5,6.5,2\n")
    assert read(tmp_path / "a.csv").shape == (3, 2)
