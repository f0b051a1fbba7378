"""/v1/responses, through the official OpenAI client. Expected values are those of `cria batch`."""

import itertools
import json
from typing import Literal

import openai
import pydantic
import reasoner
from client import encode
from openai.types.responses import Response, ResponseStreamEvent
from reasoner import CLOCK, QUESTION, RESULT, SYSTEM, THINKING, WEATHER, calls_of, expected
from serving import WithServer, post

TOOLS = [{"type": "function", "strict": False, **function} for function in (CLOCK, WEATHER)]
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
TEXT_EVENTS = (
    "output_item.added content_part.added {0}.delta {0}.done content_part.done output_item.done"
)
CALL_EVENTS = "output_item.added {0}.delta {0}.done output_item.done"
EVENTS = {
    "reasoning": TEXT_EVENTS.format("reasoning_text").split(),
    "message": TEXT_EVENTS.format("output_text").split(),
    "function_call": CALL_EVENTS.format("function_call_arguments").split(),
}


def text_of(item):
    return item.arguments if item.type == "function_call" else item.content[0].text


class Responses(reasoner.WithOpenAiClient):
    def arguments(self, items, extra=None, **fields):
        extra = {"max_reasoning_tokens": THINKING, **reasoner.SAMPLING} | (extra or {})
        usual = {"model": "any", "instructions": SYSTEM["content"], "input": items}
        return usual | {"extra_body": extra} | fields

    def respond(self, items=QUESTION["content"], streamed=False, **fields):
        arguments = self.arguments(items, **fields)
        if streamed:
            return self.check_events(list(self.client.responses.create(stream=True, **arguments)))
        response = self.client.responses.create(**arguments)
        Response.model_validate(response.to_dict(), strict=True)
        return response

    def check_events(self, events):
        """They are well formed, in order, and add up to the response, which this returns."""
        for number, event in enumerate(events):
            EVENT.validate_python(event.to_dict(), strict=True)
            self.assertEqual(event.sequence_number, number)
        response = events[-1].response
        order = [name for item in response.output for name in EVENTS[item.type]]
        self.assertEqual(
            [name for name, _ in itertools.groupby(e.type.partition(".")[2] for e in events)],
            ["created", "in_progress", *order, response.status],
        )
        for index, item in enumerate(response.output):
            added, *parts, done = (e for e in events[2:-1] if e.output_index == index)
            self.assertEqual({added.item.id, *(part.item_id for part in parts)}, {item.id})
            self.assertEqual("".join(getattr(part, "delta", "") for part in parts), text_of(item))
            self.assertEqual(done.item, item)
        return response

    def assert_is(self, response, choice):
        def texts(kind):
            return "".join(text_of(item) for item in response.output if item.type == kind)

        usage = response.usage
        self.assertEqual(usage.input_tokens, choice["prompt_tokens"])
        self.assertEqual(texts("reasoning"), choice.get("reasoning", ""))
        self.assertEqual(response.output_text, choice["text"])
        calls = [item for item in response.output if item.type == "function_call"]
        self.assertEqual([(c.name, json.loads(c.arguments)) for c in calls], calls_of(choice))
        is_cut = choice["finish_reason"] == "length"
        self.assertEqual(response.status, "incomplete" if is_cut else "completed")
        self.assertEqual(response.incomplete_details is not None, is_cut)
        self.assertEqual(
            (usage.output_tokens, usage.output_tokens_details.reasoning_tokens),
            (len(choice["tokens"]), choice.get("reasoning_tokens", 0)),
        )

    def test_a_tool_loop_streamed_and_not(self):
        calling, answer = reasoner.expected_loop()
        choice = {"type": "function", "name": "weather"}
        for streamed in False, True:
            response = self.respond(streamed=streamed, tools=TOOLS, tool_choice=choice)
            self.assert_is(response, calling)
            call_id = response.output[-1].call_id
            result = {"type": "function_call_output", "call_id": call_id, "output": RESULT}
            items = [QUESTION, *response.output, result]
            response = self.respond(items, streamed, tools=TOOLS, max_output_tokens=40)
            self.assert_is(response, answer)
            self.assertEqual([item.status for item in response.output], ["completed", "incomplete"])
            counted = self.client.responses.input_tokens.count(**self.arguments(items, tools=TOOLS))
            self.assertEqual(counted.input_tokens, answer["prompt_tokens"])

    def test_several_calls_and_one_cut_short(self):
        fields = {"tools": TOOLS, "tool_choice": "required", "max_output_tokens": 270}
        for streamed in False, True:
            response = self.respond(streamed=streamed, extra=reasoner.NEVER_ENDS, **fields)
            self.assert_is(response, reasoner.expected_cut_calls())
            self.assertEqual({item.status for item in response.output}, {"completed"})

    def test_the_clients_helpers_parse_a_format_streamed_and_not(self):
        class Answer(pydantic.BaseModel):
            animal: Literal["llama", "alpaca"]

        arguments = self.arguments("Which?", text_format=Answer)
        whole = self.client.responses.parse(**arguments).output_parsed
        self.assertIsInstance(whole, Answer)
        with self.client.responses.stream(**arguments) as stream:
            self.assertEqual(stream.get_final_response().output_parsed, whole)

    def test_a_coding_agents_request(self):
        def said(role, text):
            parts = [{"type": "input_text", "text": text}]
            return {"type": "message", "role": role, "content": parts}

        summary = [{"type": "summary_text", "text": "Hm"}]
        call = {"call_id": "call_1", "name": "weather", "arguments": '{"city": "Lima"}'}
        output = [{"type": "input_text", "text": RESULT}]
        items = [
            said("developer", "No network"),
            said("user", "In /src"),
            said("user", "Go"),
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": None},
            {"type": "function_call", "namespace": "sky", **call},
            {"type": "function_call_output", "call_id": "call_1", "output": output},
            said("developer", "Hurry"),  # the template refuses a system message here
        ]
        namespace = {"type": "namespace", "name": "sky", "description": "Up", "tools": TOOLS[1:]}
        response = self.respond(
            items,
            streamed=True,
            tools=[namespace],
            tool_choice="required",
            parallel_tool_calls=False,
            reasoning={"effort": "low", "summary": "auto"},
            include=["reasoning.encrypted_content"],
            store=False,
            prompt_cache_key="session",
            extra={"client_metadata": {"a": "b"}},
        )
        flat = {"id": "call_1", "name": "sky__weather", "arguments": call["arguments"]}
        choice = expected(
            messages=[
                {"role": "system", "content": "Be brief\n\nNo network"},
                {"role": "user", "content": "In /src\n\nGo"},
                {"role": "assistant", "reasoning": "Hm", "tool_calls": [flat]},
                {"role": "tool", "tool_call_id": "call_1", "content": RESULT},
                {"role": "user", "content": "Hurry"},
            ],
            tools=[WEATHER | {"name": "sky__weather", "description": "Up\n\nTells it"}],
            tool_choice="required",
            parallel_tool_calls=False,
            chat_template_kwargs={"reasoning_effort": "low"},
        )
        choice["tool_calls"][0]["name"] = "weather"
        self.assert_is(response, choice)
        self.assertEqual(response.output[-1].namespace, "sky")

    def test_a_built_in_tool_is_ignored_if_it_could_not_be_used(self):
        choice = {"type": "function", "name": "weather"}
        response = self.respond(tools=[*TOOLS, {"type": "web_search"}], tool_choice=choice)
        self.assert_is(response, reasoner.expected_loop()[0])

    def test_refusals(self):
        image = {"type": "input_image", "image_url": "data:,"}
        for key, fields in (
            ("previous_response_id", {"previous_response_id": "resp_1"}),
            ("conversation", {"conversation": "conv_1"}),
            ("background", {"background": True}),
            ("prompt", {"prompt": {"id": "pmpt_1"}}),
            ("tools[2].type", {"tools": [*TOOLS, {"type": "web_search"}]}),
            ("include[0]", {"include": ["message.output_text.logprobs"]}),
            ("text.format.schema", {"text": {"format": {"type": "json_schema"}}}),
            ("input[0].type", {"items": [{"type": "item_reference", "id": "msg_1"}]}),
            ("input[0].content[0].type", {"items": [{"role": "user", "content": [image]}]}),
            ("input[0].role", {"items": [{"role": "tool", "content": "1"}]}),
            ("input", {"items": [], "instructions": None}),
            ("n", {"extra": {"n": 2}}),
            ("warmth", {"extra": {"warmth": 2}}),
        ):
            with self.subTest(key):
                with self.assertRaises(openai.BadRequestError) as caught:
                    self.respond(**fields)
                self.assertEqual(caught.exception.param, key)

    def test_a_prompt_that_is_too_long_and_a_failure_while_running(self):
        doomed = {"input": "a", "no_repeat_ngram_size": 1, "ignore_eos": True}
        for code, body in (
            ("context_length_exceeded", {"input": "a" * reasoner.CONTEXT}),
            ("numerical", doomed),
        ):
            for streamed in False, True:
                with self.assertRaises(openai.APIError) as caught:
                    self.respond(streamed=streamed, extra=body | {"max_reasoning_tokens": None})
                self.assertEqual(caught.exception.code, code)
            key = f"Authorization: Bearer {reasoner.KEY}\r\n"
            status, stream = self.server.ask(encode("/v1/responses", body | {"stream": True}, key))
            name, data = stream.decode().splitlines()[-3:-1]
            self.assertEqual((status, name), (200, "event: response.failed"))
            self.assertEqual(json.loads(data[6:])["response"]["error"]["code"], code)


class Truncation(WithServer):
    def test_the_response_counts_the_messages_that_were_dropped(self):
        exchange = [{"role": "user", "content": "a" * 90}, {"role": "assistant", "content": "b"}]
        chat = exchange * 20 + exchange[:1]
        body = {"input": chat, "max_output_tokens": 2, "truncation": "auto"}
        cut = post(self.server, "/v1/responses", body)[1]
        kept = chat[cut["dropped_messages"] :]
        whole = post(self.server, "/v1/responses", body | {"input": kept})[1]
        self.assertEqual(whole["usage"]["input_tokens"], cut["usage"]["input_tokens"])
        self.assertNotIn("dropped_messages", whole)
        stream = self.server.ask(encode("/v1/responses", body | {"stream": True}))[1]
        last = json.loads(stream.rpartition(b"data: ")[2])
        self.assertEqual(last["response"]["dropped_messages"], cut["dropped_messages"])
