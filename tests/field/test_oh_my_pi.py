"""What the real Oh My Pi must send for the engine's cache to hold. See docs/development/field-failures.md."""

import pytest

from tests.agents.real_omp import QUICK, generations


@pytest.mark.everything
def test_earlier_thinking_stays_in_the_prompt_on_a_profile_without_the_flag(omp, serving, standin):
    assert "--preserve-thinking" in standin.launches()[0]["argv"]  # for clients that cannot ask for it
    serving.cli("omp", "connect")
    omp.run("-p", *QUICK, "Say ping", "Say pong")
    first, second = (request["body"] for request in generations(standin))
    assert first["chat_template_kwargs"] == second["chat_template_kwargs"] == {"preserve_thinking": True}
    (earlier,) = [message for message in second["messages"] if message["role"] == "assistant"]
    assert earlier["reasoning_content"]
