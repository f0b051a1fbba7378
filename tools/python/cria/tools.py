"""Types as schemas and functions as tools, through pydantic. It is imported only when needed."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from cria.results import ToolCall


def schema_of(kind: Any) -> dict[str, Any]:
    """The JSON Schema of a pydantic model, a dataclass or any other type that pydantic knows."""
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class Untitled(GenerateJsonSchema):
        """A field's title only repeats its name, and would take room in a prompt."""

        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

    return TypeAdapter(kind).json_schema(schema_generator=Untitled)


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Its summary, and what its section "Args:" says of each parameter."""
    whole = inspect.getdoc(function) or ""
    summary = re.split(r"^(?:Args|Arguments|Returns|Yields|Raises):$", whole, flags=re.M)[0]
    # The section ends at the next line that is not indented, whatever that is.
    section = re.search(r"^(?:Args|Arguments):((?:\n(?:[ \t].*)?$)*)", whole, flags=re.M)
    entries = inspect.cleandoc(section[1]) if section else ""
    found = re.findall(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t].*)*)", entries, flags=re.M)
    return summary.strip(), {name: " ".join(text.split()) for name, text in found}


def _name_of(function: Callable[..., Any]) -> str:
    if not hasattr(function, "__name__"):
        raise TypeError(f"the tool {function!r} has no __name__; call it from a function")
    return function.__name__


def _arguments_model(function: Callable[..., Any]) -> Any:
    from pydantic import ConfigDict, Field, create_model

    name = _name_of(function)
    fields: dict[str, Any] = {}
    for index, one in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
        if one.kind not in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
            raise TypeError(f"the tool {name} cannot be given {one} by name")
        if one.annotation is one.empty:
            raise TypeError(f"the tool {name} needs a type for {one.name}")
        # Under another name, since pydantic reserves some, such as `schema`.
        kind = Annotated[one.annotation, Field(alias=one.name)]  # type: ignore[name-defined]
        fields[f"argument_{index}"] = (kind, ... if one.default is one.empty else one.default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def tool_of(function: Callable[..., Any]) -> dict[str, Any]:
    """OpenAI's description of a tool, from a function's name, annotations and docstring."""
    summary, notes = _read_docstring(function)
    parameters = schema_of(_arguments_model(function))
    del parameters["title"]
    for name, schema in parameters["properties"].items():
        if name in notes:
            schema.setdefault("description", notes[name])
    described = {"name": function.__name__, "description": summary, "parameters": parameters}
    return {"type": "function", "function": described}


def run_tool(call: ToolCall, functions: Iterable[Callable[..., Any]]) -> dict[str, Any]:
    """Calls the function that `call` names, and returns the message that answers it.

    The arguments are turned into their annotated types. A result that is not text is written as
    JSON. What the function raises comes out of this call.
    """
    from pydantic_core import to_json

    by_name = {_name_of(one): one for one in functions if callable(one)}
    if (function := by_name.get(call.name)) is None:
        raise KeyError(f"the call is to {call.name}, which is not among {list(by_name)}")
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"run_tool cannot await {call.name}; call it with the call's arguments")
    model = _arguments_model(function)
    parsed = model.model_validate_json(call.arguments)
    result = function(
        **{one.alias: getattr(parsed, key) for key, one in model.model_fields.items()}
    )
    content = result if isinstance(result, str) else to_json(result).decode()
    return {"role": "tool", "tool_call_id": call.id, "content": content}
