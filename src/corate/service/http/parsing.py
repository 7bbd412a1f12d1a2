"""Read a question into its request model."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError


class QuestionRoute(APIRoute):
    """A route whose function takes one model, `asked`, and returns a Response.

    The model alone checks the query or the body. FastAPI would first look at each field by itself, which takes
    longer than making a list does.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._model: type[BaseModel] = get_type_hints(self.endpoint)["asked"]
        properties = self._model.model_json_schema()["properties"]
        self._repeating = {name for name, field in properties.items() if _is_array(field)}
        self._place = "body" if self.methods == {"POST"} else "query"

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.answer

    async def answer(self, request: Request) -> Response:
        try:
            if self._place == "body":
                asked = self._model.model_validate_json(await request.body())
            else:
                asked = self._model.model_validate(_fields(request.scope["query_string"], self._repeating))
        except ValidationError as error:
            problems = [problem | {"loc": (self._place, *problem["loc"])} for problem in error.errors()]
            raise RequestValidationError(problems) from None
        return await self.endpoint(asked)


def _is_array(schema: dict[str, Any]) -> bool:
    return any(form.get("type") == "array" for form in schema.get("anyOf", [schema]))


def _fields(query: bytes, repeating: set[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name in repeating:
            fields.setdefault(name, []).append(value)
        else:
            fields[name] = value
    return fields
