"""Every setting of the server. `docs/configuration.md` describes them, and a test holds it to this list."""

from pathlib import Path
from typing import Literal

from pydantic import ByteSize, Field, HttpUrl, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="JULEI_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("data")
    device: Literal["auto", "cpu", "gpu"] = "auto"
    workers: int = Field(1, ge=0)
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
    stall_seconds: float = Field(600, ge=1, le=86_400)
    database_url: SecretStr | None = None
    public_url: HttpUrl | None = None
    allowed_hosts: str = ""
    log_format: Literal["text", "json"] = "text"
    user_disk: ByteSize | None = Field(None, gt=0)
    user_jobs: int = Field(1000, ge=1)
    job_seconds: float = Field(86_400, gt=0)
    drain_seconds: float = Field(5, ge=0)
    min_free_disk: ByteSize = Field(ByteSize(1 << 30), ge=0)
    expire_days: float | None = Field(None, gt=0)
    gpus: str | None = Field(None, pattern=r"^\d+(,\d+)*$")
    gpu_memory: ByteSize | None = Field(None, gt=0)
    gpu_idle_seconds: float = Field(300, ge=0)
    cluster_host: str = "127.0.0.1"
    cluster_port: int = Field(0, ge=0, le=65535)
    cluster_timeout: float = Field(30, ge=1)
    in_container: bool = False
