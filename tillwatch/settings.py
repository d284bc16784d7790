"""Settings, from TILLWATCH_* environment variables."""

import base64
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Literal

import psycopg
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from redis.asyncio.connection import parse_url

from ledger.timing import Timing
from operations.inputs import web_address

_TOKEN_LENGTH_MIN, _TOKEN_VARIETY_MIN = 24, 8


class CannotStart(Exception):
    """Its text is the one line that the operator sees."""


def _database_url(url: str) -> str:
    try:
        if url.startswith(("postgresql://", "postgres://")) and psycopg.conninfo.conninfo_to_dict(url) is not None:
            return url
    except psycopg.ProgrammingError:
        pass  # Its text would quote the password.
    raise ValueError("must be a postgresql:// URL")


def _redis_url(url: str) -> str:
    try:
        parse_url(url)
    except ValueError:  # Its text can quote the password.
        raise ValueError("must be a redis://, rediss:// or unix:// URL") from None
    return url


def _master_keys(text: str) -> tuple[bytes, ...]:
    try:
        keys = tuple(base64.b64decode(each.strip(), altchars=b"-_") for each in text.split(","))
    except ValueError:
        keys = ()
    if not keys or any(len(key) != 32 for key in keys):
        raise ValueError("must be comma-separated keys of 32 bytes in base64; make one with: openssl rand -base64 32")
    return keys


def _networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    return tuple(ip_network(each.strip()) for each in text.split(",")) if text else ()


def _strong(token: str) -> str:
    token = token.strip()
    if len(token) < _TOKEN_LENGTH_MIN or len(set(token)) < _TOKEN_VARIETY_MIN or not token.isascii():
        raise ValueError(
            f"is weak: it needs {_TOKEN_LENGTH_MIN} random characters; make one with: openssl rand -hex 32"
        )
    return token


Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TILLWATCH_", env_ignore_empty=True, hide_input_in_errors=True)

    database_url: Annotated[str, AfterValidator(_database_url), Field(repr=False)]
    redis_url: Annotated[str, AfterValidator(_redis_url), Field(repr=False)]
    master_keys: Annotated[tuple[bytes, ...], NoDecode, BeforeValidator(_master_keys), Field(repr=False)]
    admin_token: Annotated[str, AfterValidator(_strong), Field(repr=False)]
    public_url: Annotated[str, AfterValidator(web_address)]
    lease_seconds: Seconds = 30
    gateway_timeout_seconds: Seconds = 20
    retry_base_seconds: Seconds = 5
    prepared_statements: bool = True
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    notify_allowed_networks: Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode, BeforeValidator(_networks)] = ()

    @property
    def timing(self) -> Timing:
        return Timing(
            lease=timedelta(seconds=self.lease_seconds),
            call_timeout=timedelta(seconds=self.gateway_timeout_seconds),
            retry_base=timedelta(seconds=self.retry_base_seconds),
        )


def load() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (
            f"TILLWATCH_{str(each['loc'][0]).upper()} "
            + ("is not set" if each["type"] == "missing" else each["msg"].removeprefix("Value error, "))
            for each in error.errors()
        )
        raise CannotStart("; ".join(faults)) from None
