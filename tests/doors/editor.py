"""An editor on the official ACP SDK, driven by lines.

In: `[method, arguments]`, `["choose", option]` for a permission, or `["kill", null]`.
Out: `{"update"}`, `{"permission"}`, `{"result"}` and `{"error"}`, as they come.
Its own arguments go to `longhaul acp`.
"""

import asyncio
import json
import os
import sys
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, spawn_agent_process
from acp.schema import AllowedOutcome, RequestPermissionResponse


def say(kind: str, value: Any) -> None:
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json", by_alias=True, exclude_none=True)
    print(json.dumps({kind: value}), flush=True)


class Editor:
    def __init__(self) -> None:
        self.choice: asyncio.Future[str] = asyncio.Future()

    async def session_update(self, update: Any, **_: Any) -> None:
        say("update", update)

    async def request_permission(self, tool_call: Any, **_: Any) -> Any:
        self.choice = asyncio.Future()
        say("permission", tool_call)
        outcome = AllowedOutcome(outcome="selected", option_id=await self.choice)
        return RequestPermissionResponse(outcome=outcome)


async def report(request: Any) -> None:
    try:
        say("result", await request)
    except RequestError as error:
        say("error", {"code": error.code, "message": str(error)})


async def main() -> None:
    editor, requests = Editor(), []
    command = [os.environ["LONGHAUL"], "acp", *sys.argv[1:]]
    spawned = spawn_agent_process(
        editor, *command, env=os.environ, transport_kwargs={"stderr": None}
    )
    async with spawned as (agent, process):
        await report(agent.initialize(PROTOCOL_VERSION))
        while line := await asyncio.to_thread(sys.stdin.readline):
            match json.loads(line):
                case ["choose", option]:
                    editor.choice.set_result(option)
                case ["kill", _]:
                    process.kill()
                    say("result", await process.wait())
                    os._exit(0)
                case ["cancel", arguments]:
                    await agent.cancel(**arguments)
                case [method, arguments]:
                    request = getattr(agent, method)(**arguments)
                    requests.append(asyncio.create_task(report(request)))
    sys.exit(process.returncode)


asyncio.run(main())
