"""The official Anthropic client. Expected values are those of `cria batch`."""

import itertools
import json

import anthropic
import jsonschema
import pydantic
import reasoner
from anthropic.types import Message, RawMessageStreamEvent
from reasoner import CLOCK, QUESTION, RESULT, SYSTEM, THINKING, WEATHER, calls_of, expected
from serving import make_chat_model, post, serve

TOOLS = [
    {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
    for tool in (CLOCK, WEATHER)
]
BUDGET = {"type": "enabled", "budget_tokens": THINKING}
UNTHINKING = {"chat_template_kwargs": {"enable_thinking": False}, "max_reasoning_tokens": 0}
STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
EVENT = pydantic.TypeAdapter(RawMessageStreamEvent)


def text(words, **more):
    return {"type": "text", "text": words, **more}


def input_tokens(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


class Messages(reasoner.WithReasoner):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.client = cls.enterClassContext(
            anthropic.Anthropic(base_url=cls.server.url, api_key=reasoner.KEY, max_retries=0)
        )

    def arguments(self, messages=(QUESTION,), extra=None, **fields):
        usual = {"model": "any", "system": SYSTEM["content"], "max_tokens": 40}
        extra = reasoner.SAMPLING | (extra or {})
        return usual | {"messages": messages, "extra_body": extra} | fields

    def ask(self, messages=(QUESTION,), streamed=False, **fields):
        arguments = self.arguments(messages, **fields)
        if not streamed:
            message = self.client.messages.create(**arguments)
            Message.model_validate(message.to_dict(), strict=True)
            return message
        with self.client.messages.stream(**arguments) as stream:
            return stream.get_final_message()

    def assert_is(self, message, choice):
        def blocks(kind):
            return [block for block in message.content if block.type == kind]

        self.assertEqual(input_tokens(message.usage), choice["prompt_tokens"])
        thinking = "".join(block.thinking for block in blocks("thinking"))
        self.assertEqual(thinking, choice.get("reasoning", ""))
        self.assertEqual("".join(block.text for block in blocks("text")), choice["text"])
        self.assertEqual([(b.name, b.input) for b in blocks("tool_use")], calls_of(choice))
        self.assertEqual(message.stop_reason, STOP_REASONS[choice["finish_reason"]])
        self.assertEqual(message.usage.output_tokens, len(choice["tokens"]))

    def test_a_tool_loop_streamed_and_not_with_thinking_shown_and_not(self):
        choice = {"type": "tool", "name": "weather"}
        for streamed, display in itertools.product((False, True), ("summarized", "omitted")):
            hidden = {"reasoning": ""} if display == "omitted" else {}
            calling, answer = (turn | hidden for turn in reasoner.expected_loop())
            fields = {"tools": TOOLS, "thinking": BUDGET | {"display": display}}
            message = self.ask(streamed=streamed, tool_choice=choice, max_tokens=200, **fields)
            self.assert_is(message, calling)
            result = {"type": "tool_result", "tool_use_id": message.content[-1].id}
            chat = [
                QUESTION,
                {"role": "assistant", "content": message.content},
                {"role": "user", "content": [result | {"content": RESULT}]},
            ]
            self.assert_is(self.ask(chat, streamed, **fields), answer)
            counted = self.client.messages.count_tokens(
                model="any", system=SYSTEM["content"], messages=chat, **fields
            )
            self.assertEqual(counted.input_tokens, answer["prompt_tokens"])

    def test_the_events_of_several_calls_and_one_cut_short(self):
        choice = reasoner.expected_cut_calls()
        fields = {"tools": TOOLS, "tool_choice": {"type": "any"}, "thinking": BUDGET}
        fields |= {"max_tokens": 270, "extra": reasoner.NEVER_ENDS}
        for streamed in False, True:
            self.assert_is(self.ask(streamed=streamed, **fields), choice)
        events = list(self.client.messages.create(stream=True, **self.arguments(**fields)))
        for event in events:
            EVENT.validate_python(event.to_dict(), strict=True)
        steps = ((event.type, getattr(event, "index", None)) for event in events)
        blocks = [
            (f"content_block_{stage}", index)
            for index in range(1 + len(choice["tool_calls"]))
            for stage in ("start", "delta", "stop")
        ]
        self.assertEqual(
            [step for step, _ in itertools.groupby(steps)],
            [("message_start", None), *blocks, ("message_delta", None), ("message_stop", None)],
        )

    def test_tool_choice(self):
        one = {"type": "any", "disable_parallel_tool_use": True}
        for given, meant in (
            ({"type": "none"}, {"tool_choice": "none"}),
            (one, {"tool_choice": "required", "parallel_tool_calls": False}),
        ):
            message = self.ask(tools=TOOLS, tool_choice=given, max_tokens=200)
            choice = expected(tools=[CLOCK, WEATHER], max_tokens=200, **meant, **UNTHINKING)
            self.assert_is(message, choice)

    def test_there_is_no_thinking_unless_it_is_asked_for(self):
        self.assert_is(self.ask(), expected(max_tokens=40, **UNTHINKING))
        message = self.ask(extra={"max_reasoning_tokens": THINKING})
        self.assert_is(message, expected(max_tokens=40))

    def test_a_last_message_of_the_assistants_is_continued(self):
        start = {"role": "assistant", "content": "One, two,"}
        chat = [SYSTEM, QUESTION, start]
        choice = expected(messages=chat, continue_final_message=True, max_tokens=40, **UNTHINKING)
        self.assert_is(self.ask([QUESTION, start]), choice)
        message = self.ask([QUESTION, start | {"content": ""}])
        self.assert_is(message, expected(max_tokens=40, **UNTHINKING))

    def test_why_it_stopped(self):
        plain = self.ask().content[0].text
        letter = next(letter for letter in plain[3:] if letter.isalpha() and letter.isascii())
        long = [{"role": "user", "content": "a" * (reasoner.CONTEXT - 40)}]
        for streamed in False, True:
            message = self.ask(streamed=streamed, stop_sequences=["never", letter])
            self.assertEqual(
                (message.content[0].text, message.stop_reason, message.stop_sequence),
                (plain.partition(letter)[0], "stop_sequence", letter),
            )
            message = self.ask(streamed=streamed, extra={"logit_bias": {"2": 100}})
            self.assertEqual((message.stop_reason, message.stop_sequence), ("end_turn", None))
            message = self.ask(long, streamed, extra=reasoner.NEVER_ENDS)
            self.assertEqual(message.stop_reason, "model_context_window_exceeded")

    def test_a_format_binds_the_text_alone(self):
        schema = reasoner.SCHEMA
        config = {"format": {"type": "json_schema", "schema": schema}}
        message = self.ask(output_config=config, thinking=BUDGET, max_tokens=200)
        self.assert_is(message, expected(json_schema=schema, max_tokens=200))
        jsonschema.validate(json.loads(message.content[-1].text), schema)

    def test_a_coding_agents_request_and_whose_cache_it_uses(self):
        cached = {"cache_control": {"type": "ephemeral"}}
        call = {"id": "toolu_01", "name": "weather"}
        failure = {"type": "tool_result", "tool_use_id": "toolu_01", "is_error": True}
        chat = [
            {"role": "user", "content": [text("Remember"), text("Go", **cached)]},
            {
                "role": "assistant",
                "content": [
                    {"type": "redacted_thinking", "data": "AA=="},
                    text("I will"),
                    {"type": "tool_use", "input": {"city": "Lima"}, **call},
                ],
            },
            {"role": "user", "content": [failure | {"content": [text("No")]}, text("Again")]},
            {"role": "system", "content": "Hurry"},  # the template refuses a system message here
        ]
        edit = {"type": "clear_thinking_20251015", "keep": "all"}

        def ask(checksum, user):
            billing = f"x-anthropic-billing-header: cc_version=2.1.0; cch={checksum};"
            arguments = self.arguments(
                chat,
                system=[text(billing), text("You code"), text("Well", **cached)],
                tools=[tool | cached | {"defer_loading": False} for tool in TOOLS],
                metadata={"user_id": user},
                thinking={"type": "adaptive"},
                output_config={"effort": "high"},
                context_management={"edits": [edit]},
                betas=["context-management-2025-06-27"],
            )
            with self.client.beta.messages.stream(**arguments) as stream:
                return stream.get_final_message()

        own_call = call | {"arguments": json.dumps({"city": "Lima"})}
        choice = expected(
            messages=[
                {"role": "system", "content": "You code\n\nWell"},
                {"role": "user", "content": "Remember\n\nGo"},
                {"role": "assistant", "content": "I will", "tool_calls": [own_call]},
                {"role": "tool", "tool_call_id": "toolu_01", "content": "Error: No"},
                {"role": "user", "content": "Again\n\nHurry"},
            ],
            tools=[CLOCK, WEATHER],
            chat_template_kwargs={"reasoning_effort": "high"},
            max_reasoning_tokens=None,
            max_tokens=40,
        )
        messages = [ask("00001", "ann"), ask("00002", "ann"), ask("00002", "bob")]
        for message in messages:
            self.assert_is(message, choice)
        self.assertEqual([m.usage.input_tokens <= 16 for m in messages], [False, True, False])

    def test_reminders_go_where_the_template_has_a_place_for_them(self):
        rule = "m.role == 'user' and not loop.first and loop.previtem.role == 'tool'"
        template = reasoner.TEMPLATE.replace("m.role == 'system' and not loop.first", rule)
        model = make_chat_model({"chat_template.jinja": template})
        call = {"id": "a", "name": "clock"}
        result = {"type": "tool_result", "tool_use_id": "a", "content": RESULT}
        chat = [
            QUESTION,
            {"role": "assistant", "content": [{"type": "tool_use", "input": {}, **call}]},
            {"role": "user", "content": [result, text("Again")]},
            SYSTEM,
        ]
        with serve(model=model, context=reasoner.CONTEXT) as server:
            body = {"messages": chat, "tools": TOOLS, "max_tokens": 40, **reasoner.SAMPLING}
            message = Message.model_validate(post(server, "/v1/messages", body)[1])
        meant = [
            QUESTION,
            {"role": "assistant", "tool_calls": [call | {"arguments": "{}"}]},
            {"role": "tool", "content": f"{RESULT}\n\nAgain"},
            SYSTEM,
        ]
        fields = {"messages": meant, "tools": [CLOCK, WEATHER], "max_tokens": 40, **UNTHINKING}
        self.assert_is(message, expected(model, **fields))

    def test_refusals(self):
        def said(block):
            return {"messages": [{"role": "user", "content": [block]}]}

        call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
        edit = {"type": "clear_tool_uses_20250919"}
        for words, fields in (
            ("messages[0].content[0].type", said({"type": "image", "source": {}})),
            ("messages[0].content[0] belongs", said(call)),
            ("tools[0].type", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
            ("tool_choice.name", {"tools": TOOLS, "tool_choice": {"type": "tool"}}),
            ("thinking.type", {"thinking": {"budget_tokens": 1}}),
            ("edits[0].type", {"extra": {"context_management": {"edits": [edit]}}}),
            ("container", {"container": "a"}),
            ("warmth", {"extra": {"warmth": 1}}),
            ("messages is empty", {"messages": [], "system": ""}),
            ("prompt is too long: 2082 tokens > 2048 maximum", said(text("a" * 2050))),
        ):
            with self.subTest(words):
                with self.assertRaises(anthropic.BadRequestError) as caught:
                    self.ask(**fields)
                self.assertEqual(caught.exception.body["error"]["type"], "invalid_request_error")
                self.assertIn(words, caught.exception.body["error"]["message"])

    def test_a_failure_in_a_stream_is_raised(self):
        doomed = {"no_repeat_ngram_size": 1, "ignore_eos": True}
        with self.assertRaises(anthropic.APIStatusError) as caught:
            self.ask(streamed=True, max_tokens=300, extra=doomed)
        error = caught.exception
        self.assertEqual((error.status_code, error.body["error"]["type"]), (200, "api_error"))

    def test_the_key_goes_in_either_header(self):
        with self.assertRaises(anthropic.AuthenticationError) as caught:
            self.client.with_options(api_key="wrong").messages.create(**self.arguments())
        self.assertEqual(caught.exception.body["error"]["type"], "authentication_error")
        bearer = f"Authorization: Bearer {reasoner.KEY}\r\n"
        body = {"messages": [QUESTION]}
        self.assertEqual(post(self.server, "/v1/messages/count_tokens", body, bearer)[0], 200)
