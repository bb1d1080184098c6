"""Every tuned number of the search. A price is a multiple of the usual price of a node."""

import math
from dataclasses import dataclass, replace

from permprune_core.backend.steps import SolverOptions


@dataclass(frozen=True)
class Tuning:
    most_rounds: int
    parent_prices: tuple[float, ...]  # each picks one parent in a round
    finalist_sizes: tuple[float, ...]  # each picks the best move that leaves this share of nodes
    stages: tuple[tuple[int, SolverOptions], ...]  # the rows and the pace of each stage of a race
    patience: int = 3  # rounds without a gain
    shrinkage: float = 0  # in a round, of the size of the parent that goes down
    random_starts: int = 48  # of a new product
    starts_kept: int = 2  # of a move, after the first stage
    moves_kept: int = 40  # of a parent, after the first stage
    most_constants: int = 32
    holds_simple_constants: bool = False
    settling_steps: int = 0  # in which the leading product alone makes up for a move
    is_thorough: bool = False  # whether the rare moves are tried too

    def at(self, effort: float, rows: int) -> "Tuning":
        """Returns the tuning for that effort. Few rows can show only simple laws, and get less."""
        parents, starts = round(len(self.parent_prices) * effort**0.4) or 1, effort**0.6
        return replace(
            self,
            most_rounds=math.ceil(self.most_rounds * effort**0.15),
            patience=max(self.patience + (effort >= 4) - (rows < 500), 1),
            is_thorough=effort >= 2,
            parent_prices=(self.parent_prices * parents)[:parents],
            random_starts=math.ceil(
                self.random_starts * starts * min(1, max(rows, 100) / 750) ** 1.5
            ),
            moves_kept=math.ceil(self.moves_kept * starts),
        )


def search_rows(effort: float) -> int:
    """Returns how many rows trimming uses. Building up uses twice as many."""
    return int(512 * min(max(1, effort), 4))


MOST_IN_A_GROWTH = 64  # constants
TRIMMING = Tuning(
    most_rounds=24,
    parent_prices=(0.4,),
    finalist_sizes=(math.inf, 1, 0.85, 0.7, 0.5, 0.25),
    shrinkage=0.7,
    stages=((64, SolverOptions(4, 1e-2, 1e-4)),),
    patience=1,
)
GROWING = Tuning(
    most_rounds=7,
    parent_prices=(1, 7),
    finalist_sizes=(math.inf,) * 10,
    stages=((128, SolverOptions(5, 1e-3, 1e-3)), (320, SolverOptions(25, 3e-3, 1e-3))),
    most_constants=MOST_IN_A_GROWTH,
    holds_simple_constants=True,
    settling_steps=2,
)
GROWING_POLYNOMIALS = replace(GROWING, most_rounds=4, parent_prices=(4,))
SHAPING = replace(GROWING, most_rounds=4, patience=1)
SHORT_LAW_COST = 18  # once the best formula is that short, polynomials are not grown
LAST_FIT = SolverOptions(6, 2e-3)  # of a formula that joins the archive, on all the rows
LEAST_GAIN = 0.2  # in nodes; scores that differ by less count as the same
SAME_MISFIT = 1e-4  # moves that end this close have found the same formula
WORTH_A_PLACE = 0.01  # a larger formula joins the front if its misfit is lower by this much
LIKE_NOISE = 0.3  # the root mean square of the log ratios of two noises that need no new goal
NUDGE = 1e-6  # enough for a new constant to be written

# Trimming.
MOST_NODES_IN_TRIMS = 60_000  # of all the trims of one parent
MOST_COMBINED = 64  # of a parent's best moves
PARTS_FOR_THE_WHOLE = 12
CLOSE_LIKENESS = 1e-4  # of a node's variance
LOOK_ALIKE_NODE_PRICE = 0.2  # in the log of its error
LARGEST_LOOSENED, NODES_GIVEN_A_TERM, NEW_TERMS = 40, 6, 8

# Growing.
MOST_VARIABLES, MOST_IN_A_START = 10, 4  # in a product
MOST_HINTS, MOST_PAIRS = 8, 15
SMALL_FORMULA = 24  # nodes; a larger one gets fewer starts
ANGLE_MULTIPLES = (1, 2 * math.pi, 0.5, 1, 2, 3, 0.25)  # of a product
POLYNOMIAL_DEGREES, MOST_TERMS, MOST_MONOMIALS = (1, 2, 3, 5), 10, 300

# In ranges of a column. Beyond the second, all its powers are as good as straight.
FAR_FROM_ZERO, VERY_FAR_FROM_ZERO = 2, 100

# Shapes.
SCREENED_ROWS = 128
MOST_PRODUCTS_SCREENED = 4  # of two columns, as the arguments of shapes
MOST_TERMS_SCREENED = 4  # of a parent, that a shape may multiply
SHAPE_MOVES, FIRST_SHAPE_MOVES = 48, 128
SHAPE_PRICES = (1, 6, 30)  # a grid is coarse, so plain shapes must not lose to supple ones on it
CLEAR_PEAK = 6  # in nodes: what an offset on a short run of rows must gain
FREQUENCIES = 2  # from the periodogram

# Known laws.
LAW_STARTS = 24  # for each parameter that the law is not linear in
LAW_STAGES = ((64, SolverOptions(6, 1e-3, 1e-2)), (256, SolverOptions(30, 1e-5, 1e-4)))
LAW_STARTS_KEPT = 4  # after the first stage
LAWS_KEPT, LAWS_GROWN = 16, 3
CLOSE_LAW = 2  # in nodes, from the best score

# Rounding exponents.
FIRST_FIT, REFIT = SolverOptions(30, 1e-3, 1e-3), SolverOptions(10, 1e-3, 1e-3)
FAR = 0.5  # once the fixed values have moved by this much, the rest is fitted again
NEAR = 0.02  # an exponent this near a simple one is taken for it
EXPONENT_VARIANCE = 4.0  # before any row is seen

# Costs are in nodes. A simple constant is free, and these functions cost more than their node.
SIMPLE_CONSTANTS = (1, -1, 2, -2, 0.5, -0.5)
SURCHARGES = {"exp": 1.0, "sin": 1.5, "cos": 1.5, "tanh": 2.5}
REAL_EXPONENT_SURCHARGE = 2.5
LARGEST_PLAIN_EXPONENT, DOUBLING_COST = 6.5, 2.0
ORIGIN_COST = 0.5  # of each `- 1980` in `year - 1980`
ANGLE_SURCHARGE = 1.5  # for a fitted constant in an angle: with a few, a cosine mimics any curve
CURVE_SURCHARGE = 3.0  # on few rows: of the thousands of curves that are tried, some fit by chance
FREE_POWER_COST = 0.25  # in a product that is not yet rounded
# What a variable costs under each exponent or its opposite, and a product under each factor.
EXPONENT_COSTS = {0: 0, 1: 2, 2: 3, 0.5: 3.5, 3: 3.5, 4: 4, 1.5: 4.5, 5: 4.5}
FACTOR_COSTS = {1: 0, 2: 1, 0.5: 1}
REAL_EXPONENT_COST, REAL_FACTOR_COST = 6.5, 2.0
