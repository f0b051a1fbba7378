import datetime
import functools
import json
import unittest
from typing import Literal

import pydantic
from models import default_engine

import cria


class City(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=20)
    continent: Literal["Europe", "Asia", "Africa"]


def forecast(city: str, day: "datetime.date", schema: Literal["C", "F"] = "C") -> dict:
    """Gives the weather.

    Args:
        city: Its name,
            in English.
        day (date): When

    Example:
        schema: Not a parameter either

    Returns:
        city: Not a parameter
    """
    return {"city": city, "weekday": day.weekday(), "unit": schema}


class Tools(unittest.TestCase):
    def test_a_function_is_described_by_its_annotations_and_docstring(self):
        described = cria.tool_of(forecast)["function"]
        self.assertEqual(
            (described["name"], described["description"]), ("forecast", "Gives the weather.")
        )
        self.assertEqual(
            described["parameters"],
            {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "Its name, in English."},
                    "day": {"type": "string", "format": "date", "description": "When"},
                    "schema": {"type": "string", "enum": ["C", "F"], "default": "C"},
                },
                "required": ["city", "day"],
                "additionalProperties": False,
            },
        )

    def test_one_that_cannot_be_described_is_refused(self):
        self.assertRaisesRegex(TypeError, "needs a type for x", cria.tool_of, lambda x: x)
        self.assertRaisesRegex(TypeError, r"\*rest", cria.tool_of, lambda *rest: rest)
        self.assertRaisesRegex(TypeError, "no __name__", cria.tool_of, functools.partial(forecast))

    def test_a_call_to_a_function_that_is_not_given_names_both(self):
        with self.assertRaisesRegex(KeyError, "capital.*forecast"):
            cria.run_tool(cria.ToolCall("1", "capital", "{}"), [forecast])

    def test_a_call_gets_its_arguments_as_their_types(self):
        call = cria.ToolCall("1", "forecast", '{"city": "Lima", "day": "2024-01-02"}')
        message = cria.run_tool(call, [forecast])
        self.assertEqual(
            json.loads(message.pop("content")), {"city": "Lima", "weekday": 1, "unit": "C"}
        )
        self.assertEqual(message, {"role": "tool", "tool_call_id": "1"})

    def test_a_model_calls_a_function_and_reads_its_answer(self):
        def capital(country: Literal["Peru", "Chile"]) -> str:
            return "Lima"

        engine, messages = default_engine(), [{"role": "user", "content": "Capital of Peru?"}]
        options = {"tools": [capital], "parallel_tool_calls": False, "temperature": 0}
        choice = engine.generate(messages=messages, tool_choice="required", **options).choices[0]
        self.assertEqual(choice.finish_reason, "tool_calls")
        messages += [choice.message(), cria.run_tool(choice.tool_calls[0], [capital])]
        self.assertIn("Lima", engine.render_chat(messages, tools=[capital]).text)

    def test_a_pydantic_model_is_a_schema(self):
        result = default_engine().generate("Paris, as JSON:", json_schema=City, temperature=0)
        self.assertEqual(result.choices[0].finish_reason, "stop")
        City.model_validate_json(result.choices[0].text)
