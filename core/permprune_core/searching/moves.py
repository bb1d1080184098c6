"""The list of moves that grow a formula of power products."""

ANGLES = ()  # small multiples in the table's own units, which suit rates of decay too
# Where a move applies, what takes the place of that node `a`, and the sizes at which the new
# product `m` starts. `u` and `v` are the operands of `a`, and `c` is a product of nothing yet.
MOVES: tuple[tuple[str, str, tuple[float, ...] | None], ...] = (
    ("root", "a", None),
    ("root", "m", (1, -1)),
    ("total", "a / (1 + m)", (1, 0.3, -0.1, -0.2)),
    ("total", "a / sqrt(1 + m)", (1, -0.1, -0.2)),
    ("total", "a * sqrt(1 + m)", (1, -0.1, -0.2)),
    ("sum", "a + m", (0.3, -0.3, 0.05, -0.05, 1, -1)),
    ("sum", "a + c", None),
    ("sum", "a + c * sin(m)", ANGLES),
    ("sum", "a + c * cos(m)", ANGLES),
    ("root", "a + c / exp(m)", ANGLES),
    ("product", "a * (1 + m)", (1, -1, 0.3, -0.3)),
    ("product", "a / (1 + m)", (1, 0.3, -0.1, -0.2, -3)),
    ("product", "a * sqrt(1 + m)", (1, 0.3, -0.1, -0.03)),
    ("product", "a / sqrt(1 + m)", (1, -0.1, -0.2)),
    ("product", "a * square(1 + m)", (-1, -0.5)),
    ("product", "a / square(1 + m)", (-0.3, -3)),
    ("product", "a * exp(m)", (-1, -0.3, 0.3)),
    ("product", "a * log(m)", (1, 3)),
    ("product", "a * tanh(m)", (1,)),
    ("product", "a * (exp(m) - 1)", (1, -1)),
    ("product", "a / (exp(m) - 1)", (1, 0.2)),
    ("product", "a / (1 + c * exp(m))", (1, -1)),
    ("product", "a * sin(m)", ANGLES),
    ("product", "a * cos(m)", ANGLES),
    ("product", "a * square(sin(m))", ANGLES),
    ("bracket", "square(a)", None),
    ("bracket total", "sqrt(a)", None),
    ("bracket", "sqrt(-1 * a)", None),
    ("bracket", "1 / a", None),
    ("bracket", "a ^ 1.01", None),
    ("sin cos", "square(a)", None),
    ("sin cos", "1 / a", None),
    ("sin cos", "1 / square(a)", None),
    ("sin", "cos(u)", None),
    ("cos", "sin(u)", None),
    ("exp", "a - 1", None),
    ("exp", "1 / (a - 1)", None),
    ("exp", "tanh(u)", None),
    ("add sub mul div square sqrt", "u", None),
    ("add", "v", None),
)
# These seldom help, so only more effort tries them. The same goes for the last list.
RARE_MOVES = (("product", "a / square(sin(m))", ANGLES),)
# Here `u` and `v` are variables.
MOVES_OF_VARIABLES = (
    ("product", "a * sin(u)"),
    ("product", "a * cos(u)"),
    ("product", "a * log(u)"),
    ("product", "a * sin(u - v)"),
    ("product", "a * cos(u - v)"),
    ("root", "a + c * sin(u - v)"),
    ("root", "a + c * cos(u - v)"),
)
RARE_MOVES_OF_VARIABLES = (
    ("product", "a * (1 - cos(u))"),
    ("product", "a / (1 - cos(u))"),
    ("product", "a / (1 + 0.5 * c * cos(u))"),
    ("product", "a / exp(0.5 * c * square(u - v))"),
    ("product", "a * square(u - v)"),
    ("product", "a / (1 + c * square(u - v))"),
)
