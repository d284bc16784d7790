"""The API as one FastAPI application."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ledger.errors import Refusal
from operations.context import Context
from operations.inputs import invalid
from runtime.asgi import problem
from runtime.discovery import exports
from tillwatch.api import intents, orders
from tillwatch.api.common import Problem
from tillwatch.api.gate import Gate
from tillwatch.api.queries import KnownQueries

_PROBLEM = {"schema": {"$ref": "#/components/schemas/Problem"}}


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
        for path in document["paths"].values():
            for operation in path.values():
                # FastAPI gives a refusal the media type of the route's own answer.
                operation["responses"]["default"]["content"] = {"application/problem+json": _PROBLEM}
        return document


def create_api(context: Context) -> FastAPI:
    api = Api(
        title="Tillwatch",
        version=version("tillwatch"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": Problem, "description": "A refusal, with a stable `code`."}},
        generate_unique_id_function=lambda route: route.name,
    )
    # Routes are tried in order, so the busiest come first.
    busiest = [orders.router, intents.router]
    routers = busiest + [each for each in exports("tillwatch.api", "router") if each not in busiest]
    for router in routers:
        api.include_router(router)
    api.add_middleware(Gate, context=context, queries=KnownQueries(routers))
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, _as_problem)
    return api


async def _as_problem(_request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return problem(error)
        case RequestValidationError():
            return problem(invalid({**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors()))
        case HTTPException():
            status = HTTPStatus(error.status_code)
            response = problem(Refusal(status.name.lower(), f"{status.description}."), status)
            response.headers.update(error.headers or {})
            return response
        case _:
            return problem(Refusal("internal_error", "Something went wrong on our side. It is in the log."), 500)
