"""Which swarm a call is about, and which member makes it."""

import os
from contextlib import suppress

from swarm_bus.errors import Conflict, NotJoined, suggest
from swarm_bus.identity import permissions
from swarm_bus.identity.caller import Caller
from swarm_bus.model import Swarm
from swarm_bus.model.agent import HUMAN, Agent, names_human
from swarm_bus.store import Database, agent_table, delivery_table, message_table, swarm_table
from swarm_bus.util.limits import require_name


class Scope:
    """Resolved afresh on every use, so a long-lived caller sees joins and resets."""

    def __init__(
        self,
        db: Database,
        caller: Caller,
        swarm: str | None = None,
        human_by_default: bool = False,
        unasked: bool = False,
    ) -> None:
        self.db = db
        self.caller = caller
        self.chosen = swarm
        self.human_by_default = human_by_default
        """The person is Human even if they give no name."""
        self.unasked = unasked
        """Agents may make this call with no dialog, so they are kept to their own swarms."""
        self._admitted_to: int | None = None

    def swarm_name(self, *, joining: bool = False, for_team: bool = False) -> str:
        """The swarm that was stated, or else the caller's own, or else the current folder's."""
        stated = self.stated_swarm()
        if stated:
            return stated
        by_name = bool(self.caller.stated_name)
        mine = [] if joining and by_name else self.caller.memberships(self.db)
        if len(mine) == 1 or (mine and not by_name):
            return mine[-1].swarm
        name = self._local_swarm(for_team)
        if mine and all(agent.swarm != name for agent in mine):
            choices = ", ".join(agent.swarm for agent in mine)
            raise Conflict(f'"{mine[0].name}" is in several swarms ({choices}). Add --swarm NAME.')
        return name

    def swarm(self) -> Swarm:
        swarm = swarm_table.get(self.db, self.swarm_name())
        if self.unasked and swarm.id != self._admitted_to:
            is_in_it = any(each.swarm_id == swarm.id for each in self.caller.memberships(self.db))
            is_open = is_in_it or not self.stated_swarm()
            permissions.require_own_swarm(self.db, self.caller, swarm, is_open=is_open)
            self._admitted_to = swarm.id
        return swarm

    def member(self, name: str) -> Agent:
        return agent_table.get(self.db, self.swarm(), name)

    def member_here(self, name: str) -> Agent:
        """Like `member`, for what can be done only on the member's own machine."""
        agent = self.member(name)
        if agent.binding.machine:
            raise Conflict(f'"{agent.name}" is on {agent.binding.machine}. Run this there.')
        return agent

    def member_or_former(self, name: str) -> Agent:
        """The member with this name or, if swarm had started it, the one that has left."""
        from swarm_bus.store import launch_table

        agent = agent_table.by_name(self.db, self.swarm().id, name)
        return agent if agent and launch_table.find(self.db, agent) else self.member_here(name)

    def me_if_joined(self) -> Agent | None:
        swarm = self.swarm()
        me = next((a for a in self.caller.memberships(self.db) if a.swarm_id == swarm.id), None)
        if me and not permissions.may_act_as(self.db, self.caller, me):
            if self.caller.name:
                raise Conflict(
                    f'You cannot act as "{me.name}": {self.sign_of_agent()}, and an agent acts '
                    "only as itself or as a headless member. Leave out --as."
                )
            return None
        return me

    def me(self) -> Agent:
        """The calling member, for whom this is a sign of life, or an error."""
        agent = self.me_if_joined()
        if agent:
            agent_table.beat(self.db, agent)
            return agent
        swarm = self.swarm()
        name = self.caller.stated_name
        others = [agent.name for agent in agent_table.members(self.db, swarm.id)]
        if name and name in others:
            self.member_here(name)
        if name and name not in others:
            problem = f'"{name[:80]}" is not in swarm "{swarm.name}".{suggest(name, others)}'
        elif self._asks_to_be_human() and not self.sign_of_agent():
            problem = f'You have not joined swarm "{swarm.name}", so your mail goes as {HUMAN}.'
        else:
            problem = f'You have not joined swarm "{swarm.name}".'
        raise NotJoined(f"{problem} Run `swarm join NAME`, or act as a member with --as NAME.")

    def me_or_human(self) -> Agent:
        """Like `me`, but the person needs no joining."""
        agent = self.me_if_joined() or self._human_if_caller()
        if agent:
            agent_table.beat(self.db, agent)
            return agent
        if not self._asks_to_be_human():
            return self.me()
        obstacle = self.sign_of_agent() or "a program has joined under that name"
        swarm = self.swarm()
        for own in self.caller.in_session(self.db):
            if own.swarm_id == swarm.id:
                raise NotJoined(
                    f'You are "{own.name}", and cannot be {HUMAN}: {obstacle}. Leave out --as.'
                )
        raise NotJoined(
            f'You have not joined swarm "{swarm.name}", and cannot be {HUMAN}: {obstacle}. '
            "Run `swarm join NAME`, or act as a member with --as NAME."
        )

    def addressee_of(self, message_id: int) -> Agent | None:
        """Which of a message's recipients the caller is.

        What was sent to Human is the person's, even in a shell that has another name.
        """
        addressed = delivery_table.recipient_ids(self.db, message_id)
        me = self.me_if_joined()
        if me and me.id in addressed:
            agent_table.beat(self.db, me)
            return me
        human = agent_table.by_name(self.db, self.swarm().id, HUMAN)
        return self._human_if_caller() if human and human.id in addressed else None

    def is_user(self, me: Agent) -> bool:
        """Whether agents may be told that their user speaks. The name alone is not enough."""
        return me.is_human and not self.sign_of_agent()

    def sign_of_agent(self) -> str | None:
        """What shows that the caller is not the person, if anything does."""
        return permissions.sign_of_agent(self.db, self.caller)

    def stated_swarm(self) -> str | None:
        """The swarm that the caller has named, by a flag or a variable."""
        if self.chosen is not None:
            return self.chosen
        wanted = self.caller.variable("SWARM_ID")
        if wanted:
            return swarm_table.name_of(self.db, wanted) or wanted
        return self.caller.variable("SWARM_NAME")

    def about_message(self, message_id: int) -> "Scope":
        """The scope of the swarm that holds the message, if the caller is in that one too."""
        holder = message_table.swarm_id_of(self.db, message_id)
        if holder is None or self.stated_swarm():
            return self
        is_member = any(agent.swarm_id == holder for agent in self.caller.memberships(self.db))
        if is_member or (self._asks_to_be_human() and not self.sign_of_agent()):
            swarm = swarm_table.name_of(self.db, holder)
            return Scope(self.db, self.caller, swarm, self.human_by_default, self.unasked)
        return self

    def refuse_empty_names(self) -> None:
        """An empty name counts as none, which must not steer a deletion to the default."""
        env = self.caller.env
        stated = {"--swarm": self.chosen, "--as": self.caller.name}
        if self.chosen is None and not (env.get("SWARM_ID") or env.get("SWARM_NAME")):
            stated |= {variable: env.get(variable) for variable in ("SWARM_ID", "SWARM_NAME")}
        if self.caller.name is None:
            stated["SWARM_AGENT_NAME"] = env.get("SWARM_AGENT_NAME")
        for what, name in stated.items():
            if name is not None:
                require_name(name, what)

    def _human_if_caller(self) -> Agent | None:
        """Human, if the caller is the person and has not asked to be anyone else."""
        if not self._asks_to_be_human() or self.sign_of_agent():
            return None
        human = agent_table.human(self.db, self.swarm().id)
        return human if human.is_human else None

    def _asks_to_be_human(self) -> bool:
        name = self.caller.stated_name
        return names_human(name) if name else self.human_by_default

    def _local_swarm(self, for_team: bool) -> str:
        with suppress(FileNotFoundError):  # the current folder may have been deleted
            swarm = swarm_table.around(self.db, os.getcwd(), for_team=for_team)
            if swarm:
                return swarm.name
        return swarm_table.DEFAULT
