"""Tools and reasoning in chats, through the official OpenAI client. Expected values are those of
`cria batch`."""

import json

import jsonschema
import openai
import reasoner
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from reasoner import CLOCK, QUESTION, RESULT, SYSTEM, THINKING, WEATHER, calls_of, expected

TOOLS = [{"type": "function", "function": function} for function in (CLOCK, WEATHER)]


def calls_in(message):
    return [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]


class Chats(reasoner.WithOpenAiClient):
    def chat(self, messages=(SYSTEM, QUESTION), streamed=False, extra=None, **fields):
        fields |= {"model": "any", "messages": messages, **reasoner.SAMPLING}
        fields["extra_body"] = {"max_reasoning_tokens": THINKING} if extra is None else extra
        if not streamed:
            reply = self.client.chat.completions.create(**fields)
            ChatCompletion.model_validate(reply.to_dict(), strict=True)
            return reply
        usage = {"include_usage": True}
        with self.client.chat.completions.stream(stream_options=usage, **fields) as stream:
            for event in stream:
                if event.type == "chunk":
                    ChatCompletionChunk.model_validate(event.chunk.to_dict(), strict=True)
            return stream.current_completion_snapshot

    def assert_is(self, reply, choice):
        message, usage = reply.choices[0].message, reply.usage
        self.assertEqual(usage.prompt_tokens, choice["prompt_tokens"])
        for key in "reasoning", "reasoning_content":
            self.assertEqual(getattr(message, key, None), choice.get("reasoning") or None)
        self.assertEqual(message.content or "", choice["text"])
        self.assertEqual(calls_in(message), calls_of(choice))
        self.assertEqual(reply.choices[0].finish_reason, choice["finish_reason"])
        self.assertEqual(
            usage.completion_tokens_details.reasoning_tokens, choice.get("reasoning_tokens", 0)
        )

    def test_a_tool_loop_streamed_and_not(self):
        calling, answer = reasoner.expected_loop()
        choice = {"type": "function", "function": {"name": "weather"}}
        for streamed in False, True:
            reply = self.chat(streamed=streamed, tools=TOOLS, tool_choice=choice)
            self.assert_is(reply, calling)
            message = reply.choices[0].message
            self.assertTrue(streamed or message.content is None)
            (call,) = message.tool_calls
            jsonschema.validate(json.loads(call.function.arguments), reasoner.SCHEMA)
            result = {"role": "tool", "tool_call_id": call.id, "content": RESULT}
            chat = [SYSTEM, QUESTION, message, result]
            self.assert_is(self.chat(chat, streamed, tools=TOOLS, max_tokens=40), answer)

    def test_several_calls_and_one_cut_short(self):
        fields = {"tools": TOOLS, "tool_choice": "required", "max_tokens": 270}
        for streamed in False, True:
            reply = self.chat(streamed=streamed, **fields, **reasoner.NEVER_ENDS)
            self.assert_is(reply, reasoner.expected_cut_calls())

    def test_each_choice_numbers_its_own_calls(self):
        fields = {"tools": TOOLS, "tool_choice": "required", "n": 3, "max_tokens": 270}
        whole, joined = (
            [calls_in(choice.message) for choice in self.chat(streamed=streamed, **fields).choices]
            for streamed in (False, True)
        )
        self.assertEqual(joined, whole)
        self.assertTrue(all(whole))

    def test_a_loop_with_functions(self):
        calling, answer = reasoner.expected_loop()
        functions = [CLOCK, WEATHER]
        for streamed in False, True:
            reply = self.chat(
                streamed=streamed, functions=functions, function_call={"name": "weather"}
            )
            (choice,) = reply.choices
            call = choice.message.function_call
            self.assertEqual([(call.name, json.loads(call.arguments))], calls_of(calling))
            self.assertEqual(choice.finish_reason, "function_call")
            result = {"role": "function", "name": call.name, "content": RESULT}
            chat = [SYSTEM, QUESTION, choice.message, result]
            self.assert_is(self.chat(chat, streamed, functions=functions, max_tokens=40), answer)

    def test_the_keys_that_steer_reasoning(self):
        def template(**variables):
            return {"chat_template_kwargs": variables, "max_reasoning_tokens": None}

        for given, meant in (
            ({"reasoning_effort": "none"}, template(enable_thinking=False)),
            ({"reasoning_effort": "high"}, template(reasoning_effort="high")),
            ({"reasoning": {"effort": "low"}}, template(reasoning_effort="low")),
            ({"thinking_token_budget": 3}, {"max_reasoning_tokens": 3}),
            ({"reasoning_budget_tokens": 5}, {"max_reasoning_tokens": 5}),
            ({"thinking_budget_tokens": -1}, {"max_reasoning_tokens": None}),
        ):
            with self.subTest(given):
                reply = self.chat(extra=given, max_tokens=30)
                self.assert_is(reply, expected(max_tokens=30, **meant))

    def test_reasoning_can_be_left_out(self):
        extra = {"max_reasoning_tokens": THINKING, "include_reasoning": False}
        choice = expected(max_tokens=40) | {"reasoning": ""}
        for streamed in False, True:
            self.assert_is(self.chat(streamed=streamed, extra=extra, max_tokens=40), choice)

    def test_refusals(self):
        for word, extra in (
            ("tools[0].type", {"tools": [{"type": "custom", "custom": {"name": "f"}}]}),
            ("tool_choice", {"tools": TOOLS, "tool_choice": {"name": "other"}}),
            ("function_call", {"function_call": {"name": "weather"}}),
            ("reasoning_effort", {"reasoning_effort": "some"}),
            ("cannot differ", {"reasoning_effort": "low", "reasoning": {"effort": "high"}}),
            ("reasoning_format", {"reasoning_format": "none"}),
        ):
            with self.subTest(word), self.assertRaises(openai.BadRequestError) as caught:
                self.chat(extra=extra)
            self.assertIn(word, caught.exception.message)
