"""The doctor's check of where the connected agents send their requests."""

from engine_runner.agents.known import AGENTS
from engine_runner.flows.connect import connection_status
from engine_runner.flows.doctor.facts import Facts, Finding


def routes(facts: Facts) -> Finding:
    """Names each proxy or setting that takes a connected agent's requests elsewhere, and any drift."""
    statuses = {agent.title: connection_status(facts.client, agent=agent) for agent in AGENTS.values()}
    connected = {title: status for title, status in statuses.items() if status.state != "not_connected"}
    if not connected:
        return Finding("pass", "No agent is connected.")
    if remarks := [f"{title}: {remark}" for title, status in connected.items() for remark in status.remarks]:
        return Finding("warn", " ".join(remarks), "Connect that agent again, or change the setting named.")
    return Finding("pass", f"No setting or proxy takes local turns elsewhere in {', '.join(connected)}.")
