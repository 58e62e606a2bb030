"""RDSAT's survey files."""

from __future__ import annotations

import re

from gpucp.errors import InputError, name_some
from gpucp.io.delimited import Delimited
from gpucp.io.files import parsing


def rdsat_columns(n_coupons: int = 999) -> list[str]:
    """The columns that RDSAT leaves unnamed, as R's RDS package names them."""
    return ["id", "network.size", "own.coupon", *(f"coupon.{number + 1}" for number in range(n_coupons))]


def read_rdsat(data: bytes) -> Delimited | None:
    """None unless the first line is "RDS". The second has the rows, the coupons, the missing code and the traits."""
    if not (found := re.match(rb"(?i)rds[ \t,]*[\r\n]+ *\d{1,9}([ \t,])\1*\d{1,3}\1+[^\s,]", data)):
        return None
    separator = found[1].decode().strip(" ") or None
    _, header, *lines = (line for line in re.split(r"[\r\n]", data.decode()) if line.strip(" \t,"))
    with parsing("RDSAT file"):
        n_rows, n_coupons, code, *traits = filter(None, map(str.strip, header.split(separator)))
    if len(lines) < int(n_rows):
        raise InputError(f"truncated: it declares {n_rows} respondents, but has {len(lines):,}")
    names = [*rdsat_columns(int(n_coupons)), *traits]
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines]
    if odd := [row for row in rows if len(row) < len(names) or any(row[len(names) :])]:
        raise InputError(f"the row {name_some(odd[0], 3)} has {len(odd[0])} fields where the header has {len(names)}")
    return Delimited.of_rows([names, *([row[0], *(x * (x != code) for x in row[1 : len(names)])] for row in rows)])
