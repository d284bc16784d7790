"""A well-formed request for each route in the OpenAPI document, so that new routes are walked with no new test."""

import json
import re
from dataclasses import dataclass, replace

import requests

_BY_TYPE = {"string": "x", "integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
_BY_FORMAT = {"date-time": "2027-01-01T00:00:00Z", "date": "2027-01-01"}


@dataclass(frozen=True)
class Route:
    method: str
    template: str
    public: bool
    places: dict  # The path's parameters, already percent-encoded.
    query: dict  # None for a parameter that may be left out.
    fields: tuple  # Every field that the body may have.
    body: object

    def __str__(self):
        return f"{self.method} {self.template}"

    def at(self, **places):
        return replace(self, places=self.places | places)

    def send(self, base, token, query=None, body=None):
        body = self.body if body is None else body
        return requests.request(
            self.method,
            base + re.sub(r"\{(\w+)\}", lambda found: self.places[found[1]], self.template),
            params=self.query | (query or {}),
            data=body if body is None or isinstance(body, bytes) else json.dumps(body),
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=30,
        )


def routes_of(document, known):
    """`known` gives parameters and fields their values, by name. Any other gets a plain value of its type."""

    def resolved(schema):
        if "$ref" in schema:
            return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        return resolved(schema["anyOf"][0]) if "anyOf" in schema else schema

    def sample(name, schema):
        schema = resolved(schema)
        if "properties" in schema:
            # Without its base_url, an account would call the real gateway. A filter may need one field.
            wanted = (*schema.get("required", ()), "base_url", "account")
            return {field: sample(field, each) for field, each in schema["properties"].items() if field in wanted}
        if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
            return known[name] if known.get(name) in choices else choices[0]
        return known.get(name, _BY_FORMAT.get(schema.get("format"), _BY_TYPE.get(schema.get("type"))))

    def route(template, method, operation):
        given = {"path": {}, "query": {}}
        for each in operation.get("parameters", ()):
            value = str(sample(each["name"], each["schema"])) if each.get("required") else None
            given[each["in"]][each["name"]] = value
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
        return Route(
            method=method.upper(),
            template=template,
            public=operation.get("security") == [],
            places=given["path"],
            query=given["query"],
            fields=tuple(resolved(body).get("properties", ())) if body else (),
            body=sample("", body) if body else None,
        )

    return [route(path, *each) for path, methods in document["paths"].items() for each in methods.items()]
