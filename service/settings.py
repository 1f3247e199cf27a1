"""Every setting of the server. `docs/configuration.md` describes them, and a test holds it to this list."""

from pathlib import Path
from typing import Literal

from pydantic import ByteSize, Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="JULEI_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("data")
    device: Literal["auto", "cpu", "gpu"] = "auto"
    workers: int = Field(1, ge=1)
    threads: int | None = Field(None, ge=1)
    helpers: int = Field(4, ge=1)
    memory_budget: ByteSize | None = Field(None, gt=0)
    max_upload: ByteSize = Field(ByteSize(64 << 30), gt=0)
    max_request: ByteSize = Field(ByteSize(16 << 20), gt=0)
    max_columns: int = Field(100_000, ge=1)
    max_cells: int = Field(20_000_000_000, ge=1)
    max_sheet_cells: int = Field(50_000_000, ge=1)
    max_inflated: ByteSize = Field(ByteSize(16 << 30), gt=0)
    max_inflation_ratio: int = Field(500, ge=1)
    parse_memory: ByteSize | None = Field(None, gt=0)
    parse_seconds: float = Field(1800, gt=0)
    in_container: bool = False
