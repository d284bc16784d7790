"""Refusing query parameters that a route does not take. Ignored, `?statsu=paid` would list every order."""

from collections.abc import Iterable
from urllib.parse import parse_qsl

from fastapi import APIRouter, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.types import Scope

from operations.inputs import invalid


class KnownQueries:
    """Not a FastAPI dependency, which every request would pay for, even one with no query."""

    def __init__(self, routers: Iterable[APIRouter]) -> None:
        routes = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
        self._routes = [(route, _names_taken(route)) for route in routes]

    def check(self, scope: Scope) -> None:
        for route, taken in self._routes:
            if scope["method"] in (route.methods or ()) and route.path_regex.match(scope["path"]):
                _check(scope["query_string"].decode("latin-1"), taken)
                break


def _names_taken(route: APIRoute) -> list[str]:
    return [each.alias for each in get_flat_params(route.dependant) if isinstance(each.field_info, params.Query)]


def _check(query: str, taken: list[str]) -> None:
    seen = set()
    for name, _ in parse_qsl(query, keep_blank_values=True):
        if name not in taken:
            raise invalid([{"loc": [name], "msg": f"not a parameter here, which takes {', '.join(taken) or 'none'}"}])
        if name in seen:
            raise invalid([{"loc": [name], "msg": "given more than once"}])
        seen.add(name)
