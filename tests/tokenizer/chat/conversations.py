"""Seeded chat requests that cover what templates look at: roles, tools, reasoning, odd text."""

import contextlib
import copy
import itertools
import json
import random
from functools import partial

PIECES = [
    "Hi",
    "What is 2 + 2?",
    " ",
    "\n",
    "\n\n",
    "\t",
    "\r\n",
    "\u00a0\u3000",
    "naïve café",
    "你好，世界",  # noqa: RUF001
    "مرحبا",
    "👩‍🔬🙂",
    'say "it\'s" \\ done',
    "{{ x }} {% y %}",
    "<b>&amp;</b>",
    "if (a < b) { return; }",
    "\x01\x7f",
    "1234567.89",
]

SCHEMAS = [
    {"type": "string", "description": "A city, such as Zürich"},
    {"type": "number", "minimum": -0.5, "maximum": 1e21, "default": 1.0, "description": "A level"},
    {"description": "Days", "type": "array", "items": {"type": "integer"}},
    {"type": "string", "enum": ["c", "f"], "default": None, "description": "A unit"},
    {"type": "object", "properties": {}, "required": [], "description": "Anything"},
]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 2, 3, 5])))


def tool(rng):
    names = rng.sample(["where", "level", "days", "Unit"], rng.randint(0, 2))
    parameters = {"type": "object", "properties": {name: rng.choice(SCHEMAS) for name in names}}
    function = {"name": rng.choice(["weather", "search"]), "description": text(rng)}
    return {"type": "function", "function": {**function, "parameters": parameters}}


def tool_call(rng):
    arguments = rng.choice([{}, {"query": text(rng)}, {"z": 1, "a": [2.5, None, True]}, '{"n": 1}'])
    function = {"name": rng.choice(["weather", "search"]), "arguments": arguments}
    return {"id": f"call{rng.randrange(10**5):05}", "type": "function", "function": function}


def answer(rng):
    message = {"role": "assistant", "content": text(rng)}
    style = rng.randrange(8)
    if style == 0:
        message["content"] = f"<think>\n{text(rng)}\n</think>\n\n{text(rng)}"
    elif style < 3:
        message[rng.choice(["reasoning_content", "reasoning"])] = text(rng)
    elif style == 3:
        message["tool_calls"] = None
    return message


def tool_use(rng):
    calls = [tool_call(rng) for _ in range(rng.choice([1, 1, 1, 2]))]
    yield {"role": "assistant", "content": rng.choice([None, "", text(rng)]), "tool_calls": calls}
    for call in calls:
        yield {"role": "tool", "content": text(rng), "tool_call_id": call["id"]}


def request(seed):
    """The `messages` and `chat_template_kwargs` of a request."""
    rng = random.Random(seed)
    # A date, or the result would depend on the day.
    kwargs = {"date_string": "1 Jan 2030"}
    if rng.random() < 0.4:
        kwargs["tools"] = [tool(rng) for _ in range(rng.randint(0, 2))]
    for name, value in [
        ("add_generation_prompt", False),
        ("enable_thinking", rng.random() < 0.5),
        ("tools_in_user_message", False),
        ("builtin_tools", ["search", "code_interpreter"]),
        ("pretty", True),
    ]:
        if rng.random() < 0.2:
            kwargs[name] = value

    messages = [{"role": "system", "content": text(rng)}] if rng.random() < 0.5 else []
    for _ in range(rng.randint(1, 3)):
        messages.append({"role": "user", "content": text(rng)})
        if "tools" in kwargs and rng.random() < 0.6:
            messages += tool_use(rng)
        messages.append(answer(rng))
    if rng.random() < 0.7:
        messages.pop()
    if rng.random() < 0.1:
        rng.shuffle(messages)
    return {"messages": messages, "chat_template_kwargs": kwargs}


def forms(messages):
    """The messages with their calls' arguments as values, then as text; and in each of those, with
    no content where it is null, then with an empty one."""
    for as_text, blank in itertools.product([False, True], [None, ""]):
        form = copy.deepcopy(messages)
        for message in form:
            if message["content"] is None:
                message["content"] = blank
            for call in message.get("tool_calls") or []:
                arguments = call["function"]["arguments"]
                if isinstance(arguments, str) != as_text:
                    convert = partial(json.dumps, ensure_ascii=False) if as_text else json.loads
                    call["function"]["arguments"] = convert(arguments)
        yield form


def is_whole(render, messages):
    """Whether a word in the place of each message's text, or of each call's name, shows."""
    probe = copy.deepcopy(messages)
    words = []
    for message in probe:
        places = [(call["function"], "name") for call in message.get("tool_calls") or []]
        if not places and message["content"].strip():
            places = [(message, "content")]
        for holder, key in places:
            holder[key] = f"word{len(words)}x"
            words.append(holder[key])
    text = render(probe, tokenize=False)
    return all(word in text for word in words)


def reference(tokenizer, request, template=None):
    """What transformers makes of the first form of a request that it renders whole, or None."""
    options = {"add_generation_prompt": True, **request["chat_template_kwargs"]}
    render = partial(tokenizer.apply_chat_template, chat_template=template, **options)
    for messages in forms(request["messages"]):
        with contextlib.suppress(Exception):
            if is_whole(render, messages):
                text = render(messages, tokenize=False)
                return {"text": text, "tokens": render(messages)["input_ids"]}
    return None
