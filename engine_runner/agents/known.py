"""The agents that have an adapter, by name."""

from engine_runner.agents.base import Agent
from engine_runner.agents.described.agent import DescribedAgent
from engine_runner.agents.described.rows import AgentRow
from engine_runner.agents.omp.agent import OMP
from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

AGENTS: dict[str, Agent] = {
    agent.name: agent for agent in (OMP, *map(DescribedAgent, load_resource("agents.yaml", list[AgentRow])))
}


def agent_named(name: str) -> Agent:
    if agent := AGENTS.get(name.strip().lower().replace(" ", "-")):
        return agent
    raise TrayError(
        Code.UNKNOWN_AGENT, f"There is no agent named {name}.", f"Choose one of: {', '.join(AGENTS)}."
    )
