"""The agents that have an adapter, by name."""

from engine_runner.agents.base import Agent
from engine_runner.agents.omp.agent import OMP

AGENTS: dict[str, Agent] = {agent.name: agent for agent in (OMP,)}
