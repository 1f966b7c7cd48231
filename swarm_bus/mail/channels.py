"""`Bus.channels`: talk on one subject, which wakes only those whom it names."""

from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid, NotFound, suggest
from swarm_bus.identity.scope import Scope
from swarm_bus.mail import messages
from swarm_bus.model import Receipt
from swarm_bus.model.members import Channel
from swarm_bus.store import channel_table
from swarm_bus.util.limits import valid_channel


class Channels:
    """A channel is named with or without its `#`. The first post or subscriber makes it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def post(
        self, channel: str, body: str, *, quiet: bool = False, attach: messages.Paths = ()
    ) -> Receipt:
        """Subscribers get it at their next turn. `@Name` wakes a member, and `@all` them all.

        With `quiet`, not even those are woken.
        """
        from swarm_bus.mail import mentions

        name = valid_channel(channel)
        body = messages.body_with(body, attach)
        db = self._db
        me = self._scope.me_or_human()
        from_user = self._scope.is_user(me)
        with messages.copied_attachments(self._scope, attach) as files, db.write():
            name = channel_table.ensure(db, me.swarm_id, name)
            recipients, unwoken = mentions.readers_of_post(db, me, name, body)
            message_id = mailbox.add(
                db,
                me,
                recipients,
                body,
                channel=name,
                quiet=quiet,
                quiet_for=unwoken,
                from_user=from_user,
            )
            mailbox.attach(db, message_id, files)
        return messages.deliver(db, message_id, recipients)

    def subscribe(self, channel: str) -> Channel:
        """Get its posts from now on. `Bus.log` has the earlier ones."""
        name = valid_channel(channel)
        me = self._scope.me_or_human()
        if not me.binding.is_local:
            raise Invalid(f"{me.name} is an A2A member, and gets only posts that mention it.")
        channel_table.subscribe(self._db, me, name)
        return self.get(name)

    def unsubscribe(self, channel: str) -> Channel:
        """Get no more of its posts, but for those that mention you."""
        channel_table.unsubscribe(self._db, self._scope.me_or_human(), self.get(channel).name)
        return self.get(channel)

    def get(self, channel: str) -> Channel:
        name = known_name(self._scope, channel)
        return next(each for each in self.list() if each.name == name)

    def list(self) -> list[Channel]:
        """The swarm's channels, by name."""
        return channel_table.every(self._db, self._scope.swarm().id)


def known_name(scope: Scope, channel: str) -> str:
    """The name of a channel that exists, as it was first spelt."""
    name = valid_channel(channel)
    swarm = scope.swarm()
    found = channel_table.find(scope.db, swarm.id, name)
    if found:
        return found
    near = suggest(name, [each.name for each in channel_table.every(scope.db, swarm.id)])
    raise NotFound(
        f'There is no channel #{name} in swarm "{swarm.name}".{near} `swarm channels` lists them.'
    )
