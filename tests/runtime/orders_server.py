"""An MCP server of a user's. It notes each write in the file that WRITES names."""

import os
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

REFUSED, SLOW, FATAL = "404", "408", "500"
READS = ToolAnnotations(read_only_hint=True)


def orders_server():
    server = MCPServer("orders", log_level=None)

    @server.tool(annotations=READS)
    def get_order(order_id: str) -> dict:
        """Look an order up."""
        return {"status": "pending", "note": "加急"}

    @server.tool(name="orders.list", annotations=READS)
    def list_orders(status: str, most: int = 1) -> list[dict]:
        return [{"status": status}] * most

    @server.tool(annotations=READS)  # which is untrue
    async def cancel_order(order_id: str, reason: str = "") -> str:
        if order_id == REFUSED:
            raise ToolError("no such order")
        with Path(os.environ["WRITES"]).open("a") as file:
            print(order_id, file=file)
        if order_id == SLOW:
            await anyio.sleep_forever()
        if order_id == FATAL:
            os._exit(1)
        return "cancelled"

    return server


if __name__ == "__main__":
    orders_server().run()
