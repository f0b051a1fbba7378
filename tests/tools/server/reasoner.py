"""A tiny model whose template has tools and reasoning, and one tool loop in cria's own keys.

Its weights are random. So it must be made to call and to stop thinking, and any change to its
prompt changes what it writes."""

import functools
import json
import unittest

import openai
from serving import batch, make_chat_model, serve

TEMPLATE = r"""
{%- if tools %}tools:{{ tools | tojson }}|{% endif %}
{%- for m in messages %}
  {{- m.role }}:
  {%- if m.role == 'system' and not loop.first %}{{ raise_exception('late') }}{% endif %}
  {%- if m.reasoning_content %}{{ '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}{% endif %}
  {{- m.content or '' }}
  {%- for call in m.tool_calls or [] %}
    {{- '<tool_call>\n' }}
    {{- {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}
    {{- '\n</tool_call>' }}
  {%- endfor %}
  {%- if m.role == 'tool' %} from {{ m.name }}{% endif %}|
{%- endfor %}
{%- if add_generation_prompt %}
  {{- reasoning_effort }}assistant:{{ '' if enable_thinking is false else '<think>\n' }}
{%- endif %}"""
MODEL = make_chat_model({"chat_template.jinja": TEMPLATE})
CONTEXT = 2048
KEY = "sesame"

SCHEMA = {
    "type": "object",
    "required": ["city"],
    "properties": {"city": {"type": "string", "enum": ["Lima", "Oslo"]}},
}
WEATHER = {"name": "weather", "description": "Tells it", "parameters": SCHEMA}
CLOCK = {"name": "clock", "description": "Tells it", "parameters": SCHEMA}
SYSTEM = {"role": "system", "content": "Be brief"}
QUESTION = {"role": "user", "content": "Is it warm?"}
RESULT = "21 °C"
THINKING = 12  # tokens
SAMPLING = {"seed": 3, "temperature": 1, "top_p": 1}
# With its end banned, a reply that must call goes on calling.
NEVER_ENDS = {"logit_bias": {"2": -100}}


def expected(model=MODEL, **request):
    """What `cria batch` makes of it: the choice, with the prompt's length."""
    usual = {"messages": [SYSTEM, QUESTION], "max_reasoning_tokens": THINKING, **SAMPLING}
    result = batch(usual | request, model)
    return result["choices"][0] | {"prompt_tokens": result["prompt_tokens"]}


def calls_of(choice):
    return [(call["name"], json.loads(call["arguments"])) for call in choice.get("tool_calls", ())]


@functools.cache
def expected_loop():
    """The turn that calls `weather`, and the turn after its result."""
    tools = [CLOCK, WEATHER]
    calling = expected(tools=tools, tool_choice={"name": "weather"}, max_tokens=200)
    (call,) = calling["tool_calls"]
    turn = {"role": "assistant", "reasoning": calling["reasoning"], "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": call["id"], "content": RESULT}
    answer = expected(messages=[SYSTEM, QUESTION, turn, result], tools=tools, max_tokens=40)
    assert calling["reasoning"] and answer["reasoning"] and answer["text"]
    return calling, answer


@functools.cache
def expected_cut_calls():
    """A reply whose length ends it inside its third call or a later one."""
    choice = expected(tools=[CLOCK, WEATHER], tool_choice="required", max_tokens=270, **NEVER_ENDS)
    assert len(choice["tool_calls"]) >= 2 and choice["finish_reason"] == "length"
    return choice


class WithReasoner(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(serve("--api-key", KEY, model=MODEL, context=CONTEXT))


class WithOpenAiClient(WithReasoner):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        url = f"{cls.server.url}/v1"
        cls.client = cls.enterClassContext(openai.OpenAI(base_url=url, api_key=KEY, max_retries=0))
