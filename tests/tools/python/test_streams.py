import asyncio
import os
import signal
import threading
import time
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from models import ENDLESS, EXPECTED, GREEDY, tiny

import cria

PROMPT, TOKENS = EXPECTED[0]["prompt"], EXPECTED[0]["tokens"][:8]


def wait_until_idle(engine):
    deadline = time.monotonic() + 20
    while engine.status().unfinished_requests > 0:
        assert time.monotonic() < deadline, "the request goes on"
        time.sleep(0.002)


class Reading(unittest.TestCase):
    def test_the_parts_join_up_to_the_result(self):
        stream = tiny().submit(PROMPT, **GREEDY, seed=7)  # which alone keeps the engine
        parts = list(stream)
        self.assertEqual([token for part in parts for token in part.tokens], TOKENS)
        self.assertEqual("".join(part.text for part in parts), stream.result().choices[0].text)
        self.assertEqual([part.finish_reason for part in parts[-2:]], [None, "length"])
        self.assertEqual((stream.seed(), stream.prompt()), (7, EXPECTED[0]["prompt_ids"]))

    def test_dropping_one_cancels_it(self):
        engine = tiny(max_batch=1)
        for _ in engine.submit(PROMPT, **ENDLESS):
            break
        wait_until_idle(engine)

    def test_submit_refuses_a_full_queue_and_generate_waits(self):
        engine = tiny(max_batch=1, max_queue=1)
        first = engine.submit(PROMPT, **ENDLESS)
        self.assertRaises(cria.QueueFullError, engine.submit, PROMPT)
        threading.Timer(0.05, first.cancel).start()
        self.assertEqual(engine.generate(PROMPT, **GREEDY).choices[0].tokens, TOKENS)

    def test_ctrl_c_from_another_thread_cancels_each_kind_of_wait(self):
        # A shell starts a background job with SIGINT ignored, and Python then sets no handler.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, inherited)
        engine = tiny(max_batch=1)
        ahead = engine.submit(PROMPT, **ENDLESS, priority=-1)
        behind = engine.submit(PROMPT, **ENDLESS)
        self.assertFalse(behind.wait(0))
        for wait in [
            lambda: list(behind),
            lambda: engine.generate(PROMPT, **ENDLESS),
            lambda: engine.generate([PROMPT] * 3, **ENDLESS),
        ]:
            # The timer's thread can run only if the wait lets it.
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            self.assertRaises(KeyboardInterrupt, wait)
        ahead.cancel()
        wait_until_idle(engine)
        self.assertEqual(behind.result().choices[-1].finish_reason, "cancelled")

    def test_ctrl_c_cancels_while_a_part_is_being_read_too(self):
        for read, during in [(next, "ask"), (cria.Stream.result, "call")]:
            engine = tiny(max_batch=1)
            stream = engine.submit(PROMPT, **ENDLESS)
            with mock.patch.object(cria.stream, during, side_effect=KeyboardInterrupt):
                self.assertRaises(KeyboardInterrupt, read, stream)
            self.assertEqual(stream.result().choices[-1].finish_reason, "cancelled")


class Closing(unittest.TestCase):
    def test_an_exception_that_is_kept_does_not_keep_the_model(self):
        kept = []  # as a notebook keeps the last; assertRaises would clear the frames
        with tiny(max_batch=1) as engine:
            handle = weakref.ref(engine._handle)
            stream = engine.submit(PROMPT, **ENDLESS)
            for run, prompt in [
                (engine.submit, PROMPT),
                (engine.explain, PROMPT),
                (engine.generate, [PROMPT]),
            ]:
                try:
                    run(prompt, top_p=2)
                except cria.InvalidRequestError as error:
                    kept.append(error)
        self.assertEqual(len(kept), 3)
        self.assertIsNone(handle())
        self.assertEqual(stream.result().choices[-1].finish_reason, "cancelled")

    def test_cancels_a_batch_on_another_thread(self):
        engine = tiny(max_batch=1)
        with ThreadPoolExecutor() as pool:
            batch = pool.submit(engine.generate, [PROMPT] * 2, **ENDLESS)
            while engine.status().unfinished_requests == 0:
                time.sleep(0.002)
            engine.close()
        self.assertEqual(batch.result()[-1].choices[-1].finish_reason, "cancelled")


class ReadingInALoop(unittest.IsolatedAsyncioTestCase):
    async def test_many_run_at_once_with_no_threads(self):
        engine = tiny()
        threads = threading.active_count()

        async def tokens():
            return [
                token async for part in engine.submit(PROMPT, **GREEDY) for token in part.tokens
            ]

        self.assertEqual(await asyncio.gather(*(tokens() for _ in range(50))), [TOKENS] * 50)
        self.assertEqual((await engine.submit(PROMPT, **GREEDY)).choices[0].tokens, TOKENS)
        self.assertLessEqual(threading.active_count(), threads)

    async def test_a_timeout_cancels_the_request(self):
        engine = tiny(max_batch=1)
        stream = engine.submit(PROMPT, **ENDLESS)
        with self.assertRaises(TimeoutError):
            async with asyncio.timeout(0.05):
                await stream
        wait_until_idle(engine)
        self.assertEqual((await stream).choices[-1].finish_reason, "cancelled")

    async def test_a_failure_is_raised(self):
        with self.assertRaises(cria.NumericalError):
            await tiny().submit("a", allowed_token_ids=[5], no_repeat_ngram_size=1)
