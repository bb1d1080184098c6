"""The service's settings. Each comes from the variable PERMPRUNE_ and its name in capitals."""

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from permprune import RequestError
from permprune._calls import BackendName
from permprune._requests import MOST_PERMUTATIONS

PREFIX = "PERMPRUNE_"
Limits = dict[str, int]  # each by the name of its setting, less `max_`


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, allow_inf_nan=False)

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    backend: BackendName = "auto"
    api_key: SecretStr | None = None

    workers: PositiveInt | None = None  # by default one for a GPU, or else one for each core
    queue_size: PositiveInt = 64
    queue_bytes: PositiveInt = 2**30
    deadline_seconds: PositiveFloat = 600
    idle_seconds: PositiveFloat = 15
    stop_seconds: PositiveFloat = 30

    max_body_bytes: PositiveInt = 2**28
    max_file_bytes: PositiveInt = 2**25
    max_json_values: PositiveInt = 8_000_000
    max_trees: PositiveInt = 100_000
    max_tree_nodes: PositiveInt = 100_000
    max_nodes: PositiveInt = 5_000_000
    max_rows: PositiveInt = 1_000_000
    max_columns: PositiveInt = 20_000
    max_tree_cells: PositiveInt = 2**28
    max_predictions: PositiveInt = 10_000_000
    max_permutations: int = Field(default=1_000_000, ge=1, le=MOST_PERMUTATIONS)
    max_work: PositiveInt = 10**14

    @classmethod
    def read(cls, **flags: object) -> "Settings":
        """Reads the variables, in whose place stands any flag that was given."""
        try:
            return cls(**{name: flag for name, flag in flags.items() if flag is not None})  # type: ignore[arg-type]
        except ValidationError as error:
            lines = [f"{PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()]
            raise RequestError("\n".join(lines)) from None

    @property
    def limits(self) -> Limits:
        return {name.removeprefix("max_"): most for name, most in self if name.startswith("max_")}
