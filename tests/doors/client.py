"""The official MCP client, driven by lines: `[tool, arguments]` in, the result out.

Usage: client.py MODE stdio|http
"""

import asyncio
import json
import os
import sys
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def transport() -> Any:
    if sys.argv[2] == "stdio":
        return StdioServerParameters(
            command=os.environ["LONGHAUL"], args=["mcp"], env=dict(os.environ)
        )
    headers = {"Authorization": f"Bearer {os.environ['LONGHAUL_TOKEN']}"}
    http = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60)
    return streamable_http_client(f"{os.environ['LONGHAUL_URL']}/mcp", http_client=http)


async def main() -> None:
    async with Client(transport(), mode=sys.argv[1]) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        print(
            json.dumps({"version": client.protocol_version, "tools": tools}), flush=True
        )
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                result = await client.call_tool(*json.loads(line))
                answer = result.structured_content or {
                    "failure": result.model_dump()["content"][0]["text"]
                }
            except MCPError as error:
                answer = {"code": error.code}
            print(json.dumps(answer), flush=True)


asyncio.run(main())
