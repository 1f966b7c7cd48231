"""A2A echo peer on a2a-sdk 1.x; speaks JSON-RPC 1.0 and 0.3 on 127.0.0.1.

    python echo_py1.py PORT LOGFILE

Every received text is appended to LOGFILE as one JSON line.
The first word picks the reply: "task" a completed Task, "slow N" the same
after N seconds, "ask" input-required, "fail" a failed Task, "crash" an
exception; anything else a direct Message.
"""

import asyncio
import json
import sys

import httpx
import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette

PORT, LOG = int(sys.argv[1]), sys.argv[2]


class Echo(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        row = {
            "text": text,
            "messageId": context.message.message_id,
            "contextId": context.context_id,
        }
        with open(LOG, "a", encoding="utf-8") as log:
            log.write(json.dumps(row) + "\n")
        mode, _, rest = text.partition(" ")
        reply = f"echo: {text}"
        files = [part for part in context.message.parts if part.HasField("raw")]
        if mode == "crash":
            raise RuntimeError("asked to crash")
        if not context.current_task:
            if mode not in ("task", "slow", "ask", "fail"):
                message = new_text_message(reply, context_id=context.context_id)
                message.parts.extend(files)
                await event_queue.enqueue_event(message)
                return
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if mode == "slow":
            await asyncio.sleep(int(rest) if rest.isdigit() else 2)
        if mode == "ask":
            await task.requires_input(task.new_agent_message([Part(text=reply)]))
        elif mode == "fail":
            await task.failed(task.new_agent_message([Part(text=reply)]))
        else:
            await task.add_artifact([Part(text=reply), *files])
            await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


card = AgentCard(
    name="echo-py1",
    description="Repeats what it is told.",
    version="1",
    capabilities=AgentCapabilities(streaming=True, push_notifications=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="echo", name="echo", description="Repeats text.", tags=["test"])],
    supported_interfaces=[
        AgentInterface(
            url=f"http://127.0.0.1:{PORT}/", protocol_binding="JSONRPC", protocol_version=v
        )
        for v in ("1.0", "0.3")
    ],
)


async def loopback_only(url):
    return httpx.URL(url).host == "127.0.0.1"


hooks = InMemoryPushNotificationConfigStore()
handler = DefaultRequestHandler(
    agent_executor=Echo(),
    task_store=InMemoryTaskStore(),
    agent_card=card,
    push_config_store=hooks,
    push_sender=BasePushNotificationSender(httpx.AsyncClient(trust_env=False), hooks),
    push_url_validator=loopback_only,
)
routes = create_agent_card_routes(card) + create_jsonrpc_routes(
    handler, "/", enable_v0_3_compat=True
)
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=PORT, log_level="warning")
