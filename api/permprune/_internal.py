"""All that the service, the command and the jobs may use of this package beyond its public names.

It is no promise to users, and may change in any release.
"""

from permprune._calls import BackendName as BackendName
from permprune._calls import Choice as Choice
from permprune._calls import answer_request as answer_request
from permprune._calls import choose_backend as choose_backend
from permprune._calls import describe as describe
from permprune._calls import run_request as run_request
from permprune._data import BY_ROW as BY_ROW
from permprune._data import Data as Data
from permprune._data import LabelledData as LabelledData
from permprune._data import Strict as Strict
from permprune._data import as_array as as_array
from permprune._drafts import Draft as Draft
from permprune._errors import Fault as Fault
from permprune._errors import Refusal as Refusal
from permprune._errors import checked as checked
from permprune._model import band_of as band_of
from permprune._recommending import recommendation as recommendation
from permprune._report import asset as asset
from permprune._report import rendered as rendered
from permprune._requests import MOST_EFFORT as MOST_EFFORT
from permprune._requests import MOST_FIT_STEPS as MOST_FIT_STEPS
from permprune._requests import MOST_PERMUTATIONS as MOST_PERMUTATIONS
from permprune._requests import CompareRequest as CompareRequest
from permprune._requests import EvaluateRequest as EvaluateRequest
from permprune._requests import FitRequest as FitRequest
from permprune._requests import JudgedRequest as JudgedRequest
from permprune._requests import PruneRequest as PruneRequest
from permprune._requests import RefineRequest as RefineRequest
from permprune._requests import Request as Request
from permprune._requests import json_values as json_values
from permprune._requests import parse_table as parse_table
from permprune._requests import tree_count as tree_count
from permprune._results import RESPONSES as RESPONSES
from permprune._results import Account as Account
from permprune._results import CompareResponse as CompareResponse
from permprune._results import EvaluateResponse as EvaluateResponse
from permprune._results import FitResponse as FitResponse
from permprune._results import Info as Info
from permprune._results import PruneResponse as PruneResponse
from permprune._results import RefineResponse as RefineResponse
from permprune._results import Uncertainty as Uncertainty
from permprune_core.backend.steps import Backend as Backend
from permprune_core.text.dialects import DialectName as DialectName
from permprune_core.trees.errors import quoted as quoted
from permprune_core.trees.progress import Meter as Meter
from permprune_core.trees.progress import at_checkpoints as at_checkpoints
from permprune_core.trees.progress import checkpoint as checkpoint
