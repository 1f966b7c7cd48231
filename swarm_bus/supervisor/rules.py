"""From the facts and the time, what the supervisor does and what needs the person. No effects."""

from collections.abc import Sequence
from itertools import count, takewhile

from swarm_bus.delivery import budget, message_texts
from swarm_bus.launch.exits import Cause, Ending
from swarm_bus.model import AlertKind, State, Task
from swarm_bus.model.agent import Agent, Failure, Profile
from swarm_bus.store.alert_table import Concern
from swarm_bus.supervisor import texts
from swarm_bus.supervisor.records import (
    Action,
    BeginOutage,
    CloseVote,
    Decisions,
    DropQuestions,
    EndLeases,
    EndOutage,
    FallBack,
    Give,
    RestartMember,
    Retry,
    SettleMailWithPrompt,
    StopTurn,
    SwarmFacts,
    Tell,
    Watched,
)
from swarm_bus.work import stuck, task_changes, votes
from swarm_bus.work.stuck import Why
from swarm_bus.work.tasks import URGENT

MOST_RESTARTS = 3
RESTART_WINDOW = 15 * 60
QUIET_RETRIES = 3  # more follow, but by then the person knows
LONGEST_BACK_OFF = 15 * 60
LONG_LIMIT = 10 * 60  # for a limit that lasts longer, another agent takes over
RESET_MARGIN = 90  # a reset is given to the minute, and a host may then go on by itself
DIALOG_PATIENCE = 20  # a person who is there answers sooner
RECORD_PATIENCE = 30  # for a tab to record how its agent ended
_FIRST_RESTART = 1  # `up` has reported a start that failed by then
_FIRST_HOOK = 10  # by then, a host whose hooks run has told of its session
_SETTLED = 5  # between a prompt and its turn, a member can look idle for a moment


def decide(facts: SwarmFacts, now: float) -> Decisions:
    return _Rules(facts, now).decide()


def needs_every_task(facts: SwarmFacts, decisions: Decisions) -> bool:
    """Whether the tasks that the facts leave out could change the decisions, or their wording.

    They cannot while the team is at work and nothing is wrong.
    """
    rows = facts.rows
    states = {member.state for member in facts.members}
    is_at_work = State.BUSY in states or rows.undelivered or decisions.actions
    is_wrong = decisions.concerns or rows.alerts or State.GONE in states
    return not rows.has_every_task and bool(is_wrong or not is_at_work)


def death_of(agent: Agent) -> str:
    """The cause of the alert for this holder of the name, in this process."""
    return f"{agent.id} {agent.binding.process or agent.reserved_at}"


class _Rules:
    """One decision. Each rule adds to its actions and concerns."""

    def __init__(self, facts: SwarmFacts, now: float) -> None:
        self.facts = facts
        self.rows = facts.rows
        self.now = now
        self.stall_after = facts.config.stall_after
        self.may_wake = not facts.is_budget_spent
        self.living = [member for member in facts.members if member.state is not State.GONE]
        self.held: dict[str, list[Task]] = {member.agent.name: [] for member in facts.members}
        self.handed_on: dict[str, int] = {}
        """By creator, the id of the last ready task that another watched member holds."""
        for task in self.rows.tasks:
            if task.owner in self.held:
                self.held[task.owner].append(task)
                if task.owner != task.creator and not task.blocked_by:
                    self.handed_on[task.creator] = max(task.id, self.handed_on.get(task.creator, 0))
        states = {member.agent.name: member.state for member in facts.members}
        self.next_tasks = stuck.diagnose_next(self.rows.tasks, states)
        self.actions: list[Action] = []
        self.concerns: list[Concern] = []
        self.may_return = False
        """A member that has died may yet be started again."""
        self.awaits_deadline = False

    def decide(self) -> Decisions:
        for member in self.facts.members:
            if member.state is State.GONE:
                self._gone(member)
            else:
                self._outage(member)
                self._mail_with_prompt(member)
                self._spending(member)
                if not self._loop(member):
                    self._stall(member)
        self._deadlines()
        self._votes()
        self._budget()
        given = self._share_out() if self.may_wake else 0
        if self.may_wake and not given:
            self._call_for_urgent()
            self._standstill()
        goes_on = self.living or self.may_return or self.awaits_deadline or self.actions
        return Decisions(self.actions, self.concerns, is_finished=not goes_on)

    # A member has died

    def _gone(self, member: Watched) -> None:
        agent = member.agent
        if not member.ending and self.now < member.since + RECORD_PATIENCE:
            self.may_return = True
            return
        ending = member.ending or Ending(Cause.UNKNOWN, "has ended")
        cause = death_of(agent)
        restarts = [at for at in member.restarts if at > self.now - RESTART_WINDOW]
        has_given_up = self._is_open(AlertKind.DIED, cause) or len(restarts) >= MOST_RESTARTS
        if ending.should_restart and self.may_wake and not has_given_up:
            delay = self._back_off(len(restarts) - 1) if restarts else _FIRST_RESTART
            self.may_return = True
            if self.now >= (ending.at or member.since) + delay:
                self.actions.append(RestartMember(agent))
            return
        if agent.name in self.rows.lease_holders:
            self.actions.append(EndLeases(agent))
        if not ending.should_restart and self._open_about(member, AlertKind.QUESTION):
            self.actions.append(DropQuestions(agent))
        if ending.should_restart and not has_given_up:
            text = texts.died_over_budget(agent.name, ending.detail)
            self._about(member, AlertKind.DIED, cause, text)
        elif ending.should_restart or (ending.cause is Cause.CRASHED and self._held_by(member)):
            text = texts.died(agent.name, ending.detail, len(restarts))
            self._about(member, AlertKind.DIED, cause, text)
        elif self._held_by(member):
            self._about(member, AlertKind.DIED, cause, texts.ended(agent.name, ending))

    # A turn has failed

    def _outage(self, member: Watched) -> None:
        """Decide what follows, whichever launcher runs the member."""
        agent = member.agent
        began = agent.binding.outage_since
        failure = member.failure if member.state is State.FAILED else None
        if not began:
            if failure:
                self.actions.append(BeginOutage(agent, failure, member.replied_at))
            elif self._cannot_start(member):
                self._fall_back(member, Failure(self.now, texts.NOT_STARTED, is_final=True))
            return
        has_moved_on = member.state is State.IDLE and self.now > member.active_at + _SETTLED
        if has_moved_on or (member.replied_at or 0) > began:
            self.actions.append(EndOutage(agent))
        elif failure and failure.is_outgrown:
            self._outgrown(member, failure, began)
        elif failure:
            if not (self._gives_way(member, failure, began) and self._fall_back(member, failure)):
                self._failed(member, failure, began)
        else:  # it is trying again, which is no recovery yet
            self.concerns += self._open_about(member, AlertKind.FAILED)

    def _outgrown(self, member: Watched, failure: Failure, began: float) -> None:
        """Give it a new conversation, unless its first words were too long already."""
        agent = member.agent
        cause = f"{agent.id} {began} outgrown"
        starts = member.new_starts
        may_start = starts is not None and len(starts) < MOST_RESTARTS and member.replied_at
        if may_start and self.may_wake and not self._is_open(AlertKind.FAILED, cause):
            self.actions.append(RestartMember(agent, has_outgrown=True))
        else:
            text = texts.outgrown(agent.name, failure, can_restart=starts is not None)
            self._about(member, AlertKind.FAILED, cause, text)

    def _gives_way(self, member: Watched, failure: Failure, began: float) -> bool:
        """Whether another agent should take over. A limit with no known end has to last first."""
        if failure.needs_person:
            return member.prospects.outlives(failure)
        if failure.resets_at:
            return failure.resets_at > max(failure.at + LONG_LIMIT, self.now)
        tries = sum(at < failure.at for at in self._retries(member.agent, began))
        is_long = failure.names_usage_limit or failure.at > began + LONG_LIMIT
        return failure.is_limit and is_long and tries >= QUIET_RETRIES

    def _cannot_start(self, member: Watched) -> bool:
        """An agent that was to take over may want a login, or trust, with nobody there."""
        is_held = member.state is State.BLOCKED and member.prospects.is_untried
        return is_held and self._time_since(member.since) >= self.stall_after

    def _fall_back(self, member: Watched, failure: Failure) -> bool:
        """Have the first agent of its list that is not resting take over, if there is one."""
        for name, rests_until in member.prospects.others.items():
            if self.may_wake and self.now >= rests_until + RESET_MARGIN:
                self.actions.append(FallBack(member.agent, name, failure, member.replied_at))
                return True
        return False

    def _retries(self, agent: Agent, began: float) -> list[float]:
        keys = (f"retry {agent.id} {began} {number}" for number in count())
        return [self.rows.sent[key] for key in takewhile(self.rows.sent.__contains__, keys)]

    def _failed(self, member: Watched, failure: Failure, began: float) -> None:
        agent = member.agent
        outage = f"{agent.id} {began}"
        retries = self._retries(agent, began)
        others = member.prospects.others if self._gives_way(member, failure, began) else {}
        relief = min(((at + RESET_MARGIN, name) for name, at in others.items()), default=None)
        lifts_at = min([failure.resets_at or 0, *others.values()])
        last_try = max([failure.at, *retries])
        retry_at = last_try + self._back_off(len(retries))
        if failure.resets_at:
            retry_at = max(retry_at, failure.resets_at + RESET_MARGIN)
        is_due = member.called_at > last_try or (self.now >= retry_at and not failure.needs_person)
        if is_due and self.may_wake and not member.retrying:
            self.actions.append(Retry(agent, f"retry {outage} {len(retries)}"))
        cause = f"{outage} {'final' if failure.needs_person else 'passing'}"
        if (
            failure.needs_person
            or sum(at < failure.at for at in retries) >= QUIET_RETRIES
            or lifts_at > self.now + self.stall_after
            or (member.retrying and self._time_since(last_try) >= self.stall_after)
            or self._is_open(AlertKind.FAILED, cause)
        ):
            text = texts.failed(agent.name, failure, retry_at, relief)
            self._about(member, AlertKind.FAILED, cause, text)

    def _back_off(self, tries: int) -> float:
        first = self.facts.config.retry_after
        return float(min(first * 2 ** min(tries, 20), max(first, LONGEST_BACK_OFF)))

    def _mail_with_prompt(self, member: Watched) -> None:
        since = member.agent.binding.attached_at
        if since and member.state is State.IDLE and not member.agent.binding.outage_since:
            was_answered = (member.replied_at or 0) > since
            self.actions.append(SettleMailWithPrompt(member.agent, was_answered))

    # Too much is happening

    def _spending(self, member: Watched) -> None:
        agent = member.agent
        is_busy = member.state is State.BUSY
        if is_busy and self.facts.is_overspending:
            self.actions.append(StopTurn(agent))
        model = self.facts.without_price.get(agent.name)
        if model is not None and not self.rows.max_tokens:
            text = texts.without_price(agent.name, model)
            self.concerns.append(Concern(AlertKind.BUDGET, f"price {agent.id}", text, agent.name))
        has_limit = self.rows.max_tokens or self.rows.max_cost
        if not has_limit or agent.binding.session or agent.binding.has_runner:
            return
        cause = f"uncounted {agent.id}"
        has_worked = is_busy and self._time_since(member.since) >= _FIRST_HOOK
        if has_worked or self._is_open(AlertKind.BUDGET, cause):
            text = texts.uncounted(agent.name, "max_tokens" if self.rows.max_tokens else "max_cost")
            self.concerns.append(Concern(AlertKind.BUDGET, cause, text, agent.name))

    def _loop(self, member: Watched) -> bool:
        """Hold the mail of one that is woken again and again in vain, and return whether it is."""
        agent = member.agent
        settings = self.facts.config
        wakes = [
            at
            for at in self.rows.wakes.get(agent.id, ())
            if at > max(self.facts.progress_at, agent.reserved_at)
        ]
        if not wakes or agent.id not in self.rows.undelivered:
            return False
        is_recent = self.now - wakes[-1] < settings.wake_period
        begins = is_recent and budget.has_spent_two(wakes, settings)
        if not (begins or self._is_open(AlertKind.LOOP, str(agent.id))):
            return False
        text = texts.loop(agent.name, len(wakes))
        self.concerns.append(Concern(AlertKind.LOOP, str(agent.id), text, agent.name))
        return True

    # Nothing is happening

    def _stall(self, member: Watched) -> None:
        if self._open_about(member, AlertKind.APPROVAL) or member.agent.name in self.rows.asking:
            return
        if member.state is State.BLOCKED:
            self._dialog(member)
        elif self._open_about(member, AlertKind.QUESTION):
            return
        elif member.state is State.BUSY:
            self._silent(member)
        elif member.state is not State.FAILED and self.may_wake:
            self._between_turns(member)

    def _dialog(self, member: Watched) -> None:
        cause = str(member.agent.id)
        patience = min(DIALOG_PATIENCE, self.stall_after)
        if self._time_since(member.since) >= patience or self._is_open(AlertKind.DIALOG, cause):
            text = texts.dialog(member.agent.name, member.failure)
            self._about(member, AlertKind.DIALOG, cause, text)

    def _silent(self, member: Watched) -> None:
        cause = f"busy {member.agent.id}"
        if self._has_stalled(member.active_at, cause):
            text = texts.silent(member.agent.name, member.active_at)
            self._about(member, AlertKind.STALLED, cause, text)

    def _between_turns(self, member: Watched) -> None:
        """Mail that does not get through comes first, since no reminder would either."""
        mail = self.rows.undelivered.get(member.agent.id)
        cause = f"mail {member.agent.id}"
        if mail and self._has_stalled(max(member.active_at, mail.since), cause):
            text = texts.unreached(member.agent.name, mail)
            self._about(member, AlertKind.STALLED, cause, text)
        else:
            self._idle(member)

    def _idle(self, member: Watched) -> None:
        """One reminder for each turn that a task takes, and then an alert."""
        name = member.agent.name
        task = next((task for task in self._held_by(member) if self._awaits_owner(task)), None)
        if not task:
            return
        moved_at = self.rows.moved_at[task.id]
        cause = f"idle {member.agent.id} {task.id} {moved_at}"
        reminded_at = self.rows.sent.get(cause)
        if not self._has_stalled(max(member.active_at, moved_at, reminded_at or 0), cause):
            return
        if reminded_at:
            self._about(member, AlertKind.STALLED, cause, texts.idle(name, member.state, task))
        else:
            self.actions.append(Tell(name, texts.reminder(task), cause))

    def _awaits_owner(self, task: Task) -> bool:
        """False if it is blocked, or if its owner has since handed work to another watched member.

        Only later tasks count as handed on, so no two members can excuse each other.
        """
        return not task.blocked_by and task.id > self.handed_on.get(task.owner or "", 0)

    def _has_stalled(self, since: float, cause: str) -> bool:
        """Sleep brings on no stall, and ends none."""
        if self._is_open(AlertKind.STALLED, cause):
            return self.now - since >= self.stall_after
        return self._time_since(since) >= self.stall_after

    # The team as a whole

    def _deadlines(self) -> None:
        for task in self.rows.tasks:
            deadline = task.deadline.timestamp() if task.deadline else None
            if deadline and deadline > self.now:
                self.awaits_deadline = True
            elif deadline:
                text = texts.overdue(task, deadline)
                concern = Concern(AlertKind.OVERDUE, f"{task.id} {deadline}", text, task.owner)
                self._about_tasks(concern._replace(task=task.id), [task])

    def _votes(self) -> None:
        dead = tuple(member.agent for member in self.facts.members if member.state is State.GONE)
        for vote in self.rows.votes:
            if votes.is_over(vote, {agent.name for agent in dead}, self.now):
                self.actions.append(CloseVote(vote.id, dead))
            else:
                self.awaits_deadline = True

    def _budget(self) -> None:
        if not self.facts.members:
            return
        max_tokens, max_cost = self.rows.max_tokens, self.rows.max_cost
        if max_tokens and self.facts.tokens_used >= max_tokens:
            text = texts.budget(self.facts.tokens_used, max_tokens)
            self.concerns.append(Concern(AlertKind.BUDGET, str(max_tokens), text))
        elif max_cost and self.facts.cost >= max_cost:
            text = texts.cost(self.facts.cost, max_cost)
            self.concerns.append(Concern(AlertKind.BUDGET, f"${max_cost}", text))

    def _share_out(self) -> int:
        """Give ready tasks to members with nothing to do, and return how many were given.

        In a managed team, that goes only for a task that asks for a skill.
        """
        occupied = self._occupied()
        free = [member for member in self._idle_members() if member.agent.name not in occupied]
        given = 0
        for task in self._stuck_for(Why.NO_OWNER):
            if not (self.rows.is_autonomous or task.skill):
                continue
            willing = [member for member in free if self._would_take(member, task)]
            if willing:
                # Whoever added it most likely meant it for another.
                chosen = min(willing, key=lambda member: member.agent.name == task.creator)
                free.remove(chosen)
                self.actions.append(Give(task.id, chosen.agent))
                given += 1
        return given

    def _call_for_urgent(self) -> None:
        """Wake one idle member for each urgent task that lies ready. It stays open to all."""
        occupied = self._occupied()
        idle = sorted(self._idle_members(), key=lambda member: member.agent.name in occupied)
        for task in self._stuck_for(Why.NO_OWNER):
            if task.priority < URGENT:
                continue
            key = f"urgent {task.id} {self.rows.moved_at[task.id]}"
            others = [member for member in idle if member.agent.name != task.creator]
            willing = [member for member in others if self._would_take(member, task)]
            if willing and key not in self.rows.sent:
                idle.remove(willing[0])
                self.actions.append(Tell(willing[0].agent.name, texts.urgent(task), key))

    def _would_take(self, member: Watched, task: Task) -> bool:
        name = member.agent.name
        profile = self.rows.profiles.get(member.agent.id, Profile())
        load = sum(not held.blocked_by for held in self._held_by(member))
        if not task.skill and self._leaves_work_to_writers(member):
            return False
        rows = self.rows
        return task_changes.can_take(task, name, profile, load, rows.topology, rows.declined)

    def _leaves_work_to_writers(self, member: Watched) -> bool:
        """A task may need a file changed, unless nobody in the team could change one."""
        read_only = self.rows.read_only
        has_writer = any(each.agent.id not in read_only for each in self.facts.members)
        return member.agent.id in read_only and (has_writer or bool(self.rows.elsewhere))

    def _standstill(self) -> None:
        """Name the tasks that nobody will take up, once the whole team is quiet or dead."""
        stranded = self._stuck_for(Why.NO_OWNER, Why.AFTER_CANCELLED)
        if not (stranded and self.facts.members):
            return
        first = stranded[0]
        # An open alert stays until its task moves: its own notice makes the team stir.
        cause = f"standstill {first.id}"
        if self._is_open(AlertKind.STALLED, cause) or self._has_fallen_quiet():
            situation = "The team has fallen quiet"
        elif not (self.living or self.may_return):
            cause = "deserted"
            situation = "No agent is running"
        else:
            return
        text = texts.standstill(situation, stranded) + message_texts.tasks_waiting(
            stranded, self.rows.tasks
        )
        self._about_tasks(Concern(AlertKind.STALLED, cause, text, task=first.id), stranded)

    def _has_fallen_quiet(self) -> bool:
        """A task that moves is a sign too, since members that are not watched give no other."""
        signs = [member.active_at for member in self.living]
        last_move = max(self.rows.moved_at.values())
        return bool(signs) and self._time_since(max(*signs, last_move)) >= self.stall_after

    # Raising concerns

    def _about(self, member: Watched, kind: AlertKind, cause: str, text: str) -> None:
        """Raise a concern about a member, naming the tasks that it holds up."""
        name = member.agent.name
        held = self._held_by(member)
        text += message_texts.tasks_held_by(name, self.rows.tasks)
        concern = Concern(kind, cause, text, name, held[0].id if held else None)
        # Only the person may answer a dialog, and the member itself has had its notice.
        for_others = [
            task for task in held if task.creator != name and kind is not AlertKind.DIALOG
        ]
        self._about_tasks(concern, for_others)

    def _about_tasks(self, concern: Concern, tasks: Sequence[Task]) -> None:
        """Raise a concern, and tell each creator of these tasks of it, once.

        One that stays dead would read it only after the person has dealt with it. One on another
        machine hears of a task's own troubles from the supervisor there.
        """
        self.concerns.append(concern)
        if self._is_open(concern.kind, concern.cause):
            return
        untold = {
            member.agent.name
            for member in self.facts.members
            if member.ending and not member.ending.should_restart
        }
        if concern.kind is AlertKind.OVERDUE or not concern.agent:
            untold.update(self.rows.elsewhere)
        for creator in dict.fromkeys(task.creator for task in tasks if task.creator not in untold):
            key = f"{concern.kind} {concern.cause} {concern.task} for {creator}"
            if key not in self.rows.sent:
                self.actions.append(Tell(creator, concern.text, key))

    # Looking things up

    def _stuck_for(self, *reasons: Why) -> list[Task]:
        return [each.task for each in self.next_tasks if each.why in reasons]

    def _time_since(self, at: float) -> float:
        """Without any time before the machine last slept."""
        return self.now - max(at, self.facts.awake_since)

    def _is_open(self, kind: AlertKind, cause: str) -> bool:
        return any((alert.kind, alert.cause) == (kind, cause) for alert in self.rows.alerts)

    def _open_about(self, member: Watched, kind: AlertKind) -> list[Concern]:
        name = member.agent.name
        return [alert for alert in self.rows.alerts if (alert.kind, alert.agent) == (kind, name)]

    def _idle_members(self) -> list[Watched]:
        """Those that wait for nothing, the longest idle first."""
        return [
            member
            for member in sorted(self.living, key=lambda member: member.since)
            if member.state is State.IDLE and not self._open_about(member, AlertKind.QUESTION)
        ]

    def _occupied(self) -> set[str | None]:
        """The names of those who hold a task that is ready."""
        return {task.owner for task in self.rows.tasks if not task.blocked_by}

    def _held_by(self, member: Watched) -> list[Task]:
        return self.held[member.agent.name]
