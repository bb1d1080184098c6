"""Trees, operators, tables, errors and options: what every other layer is written in."""
