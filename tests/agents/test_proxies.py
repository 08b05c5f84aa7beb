"""What the proxy variables hold when the app starts an agent."""

import pytest

from engine_runner.agents.proxies import bypassing_proxies, catching_variable


@pytest.mark.parametrize(
    ("theirs", "hosts"),
    [
        ({}, "127.0.0.1"),
        ({"NO_PROXY": "intranet, .corp"}, "intranet,.corp,127.0.0.1"),
        ({"NO_PROXY": "127.0.0.1,a", "no_proxy": "b"}, "127.0.0.1,a,b"),
        ({"no_proxy": "*"}, "*"),
    ],
)
def test_the_gateway_joins_the_users_own_exceptions(theirs, hosts):
    environment = bypassing_proxies(theirs | {"HTTP_PROXY": "http://127.0.0.1:9"})
    assert (environment["NO_PROXY"], environment["HTTP_PROXY"]) == (hosts, "http://127.0.0.1:9")
    assert catching_variable(environment) is None


@pytest.mark.parametrize(
    "exceptions", [{}, {"NO_PROXY": "localhost"}, {"NO_PROXY": "127.0.0.1", "no_proxy": "a"}]
)
def test_a_proxy_with_no_exception_for_the_gateway_is_named(exceptions):
    assert catching_variable(exceptions) is None
    assert catching_variable(exceptions | {"all_proxy": "http://127.0.0.1:9"}) == "all_proxy"
