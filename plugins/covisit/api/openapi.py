"""What /openapi.json says about the routes' parameters and errors."""

from typing import Any

from covisit.api.protocol import HEAD_TOO_LONG
from covisit.api.schema import MAX_BODY_BYTES, Fault, RecommendRequest, StoredListQuery

#: What each status means.
ERRORS = {
    400: "The request was cut short, or its address is over 65,535 bytes.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the Host header is not its own.",
    404: "The live release has no such list.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes.",
    422: "The request is wrong, and `detail` says how.",
    431: HEAD_TOO_LONG,
    503: "The store is down, empty or damaged, or its model cannot be loaded.",
}
#: The server may give these before the request reaches a route, and then not as JSON.
_PLAIN_TEXT_ERRORS = (400, 431)


def route_options(response_model: Any, *errors: int, has_token: bool, **extra: Any) -> dict[str, Any]:
    """The arguments for a route's decorator. `errors` are its own statuses, and `extra` goes into its operation."""
    responses: dict[int, dict[str, Any]] = {}
    for status in (401 if has_token else 403, 431, *errors):
        responses[status] = {"model": Fault, "description": ERRORS[status]}
        if status in _PLAIN_TEXT_ERRORS:
            responses[status]["content"] = {"text/plain": {}}
    if has_token:
        extra["security"] = [{"token": []}]
    return {"response_model": response_model, "responses": responses, "openapi_extra": extra}


def list_parameters() -> list[dict[str, Any]]:
    """The parameters of GET /v1/lists/NAME."""
    parameters = [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}]
    for name, schema in StoredListQuery.model_json_schema()["properties"].items():
        without_null = schema.get("anyOf", [schema])[0]
        parameters.append({"name": name, "in": "query", "description": schema["description"], "schema": without_null})
    return parameters


def recommend_body() -> dict[str, Any]:
    """The body of POST /v1/recommend."""
    return {"required": True, "content": {"application/json": {"schema": RecommendRequest.model_json_schema()}}}
