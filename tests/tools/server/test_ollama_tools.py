"""Tools and reasoning through the official Ollama client. Expected values are those of
`cria batch`."""

import ollama
import reasoner
from reasoner import CLOCK, QUESTION, RESULT, SYSTEM, THINKING, WEATHER, calls_of, expected

TOOLS = [{"type": "function", "function": function} for function in (CLOCK, WEATHER)]
# Ollama has no key that forces a call, but cria's own pass as options.
OPTIONS = {"top_k": 0, "max_reasoning_tokens": THINKING, **reasoner.SAMPLING}


class Ollama(reasoner.WithReasoner):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        headers = {"Authorization": f"Bearer {reasoner.KEY}"}
        cls.client = cls.enterClassContext(ollama.Client(cls.server.url, headers=headers))

    def chat(self, messages=(SYSTEM, QUESTION), streamed=False, tools=TOOLS, think=True, **options):
        fields = {"tools": tools, "think": think, "options": OPTIONS | options}
        if not streamed:
            return self.client.chat("any", messages, **fields)
        parts = list(self.client.chat("any", messages, stream=True, **fields))
        parts[-1].message = ollama.Message(
            role="assistant",
            content="".join(part.message.content for part in parts),
            thinking="".join(part.message.thinking or "" for part in parts),
            tool_calls=[call for part in parts for call in part.message.tool_calls or ()],
        )
        return parts[-1]

    def assert_is(self, reply, choice):
        message = reply.message
        self.assertEqual(reply.prompt_eval_count, choice["prompt_tokens"])
        self.assertEqual(message.thinking or "", choice.get("reasoning", ""))
        self.assertEqual(message.content, choice["text"])
        calls = [(call.function.name, call.function.arguments) for call in message.tool_calls or ()]
        self.assertEqual(calls, calls_of(choice))
        self.assertEqual(reply.done_reason, choice["finish_reason"].replace("tool_calls", "stop"))

    def test_a_tool_loop_streamed_and_not(self):
        calling, answer = reasoner.expected_loop()
        for streamed in False, True:
            reply = self.chat(streamed=streamed, tool_choice={"name": "weather"})
            self.assert_is(reply, calling)
            result = {"role": "tool", "tool_name": "weather", "content": RESULT}
            chat = [SYSTEM, QUESTION, reply.message, result]
            self.assert_is(self.chat(chat, streamed, num_predict=40), answer)

    def test_several_calls_and_one_cut_short(self):
        options = {"tool_choice": "required", "num_predict": 270, **reasoner.NEVER_ENDS}
        for streamed in False, True:
            self.assert_is(self.chat(streamed=streamed, **options), reasoner.expected_cut_calls())

    def test_tool_name_says_which_call_a_result_answers(self):
        calls = [{"function": {"name": name, "arguments": {}}} for name in ("clock", "weather")]
        chat = [QUESTION, {"role": "assistant", "tool_calls": calls}]
        result = {"role": "tool", "content": RESULT}
        reply = self.chat([*chat, result | {"tool_name": "weather"}], num_predict=40)
        messages = [*chat, result | {"name": "weather"}]
        self.assert_is(reply, expected(messages=messages, tools=TOOLS, max_tokens=40))

    def test_a_python_function_whose_parameter_has_two_types(self):
        def scale(by: int | bool):
            """Scales it."""

        reply = self.chat(tools=[scale], tool_choice={"name": "scale"})
        self.assertIsInstance(reply.message.tool_calls[0].function.arguments["by"], int)

    def test_think_in_generate(self):
        options = OPTIONS | {"num_predict": 40}
        fields = {"prompt": QUESTION["content"], "system": SYSTEM["content"], "options": options}
        for think, variables in (
            (None, {}),
            (False, {"enable_thinking": False}),
            ("high", {"reasoning_effort": "high"}),
        ):
            choice = expected(max_tokens=40, chat_template_kwargs=variables)
            whole = [self.client.generate("any", think=think, **fields)]
            for parts in (
                whole,
                list(self.client.generate("any", think=think, stream=True, **fields)),
            ):
                thinking = "".join(part.thinking or "" for part in parts)
                self.assertEqual(thinking, choice.get("reasoning", ""))
                self.assertEqual("".join(part.response for part in parts), choice["text"])

    def test_a_context_needs_thinking_off(self):
        fields = {"prompt": "Hi", "options": {"num_predict": 1}}
        context = self.client.generate("any", think=False, **fields).context
        self.client.generate("any", context=context, think=False, **fields)
        with self.assertRaisesRegex(ollama.ResponseError, "context needs think"):
            self.client.generate("any", context=context, **fields)

    def test_capabilities(self):
        self.assertEqual(self.client.show("any").capabilities, ["completion", "tools", "thinking"])
