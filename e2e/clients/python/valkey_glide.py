"""An application that uses Valkey GLIDE."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import glide
from application import HOST, KEY_COUNT, MODE, PASSWORD, PAUSE, PORT, USERNAME, expect, report, say
from glide import (
    GlideClient,
    GlideClientConfiguration,
    GlideClusterClient,
    GlideClusterClientConfiguration,
    NodeAddress,
    ServerCredentials,
)

NAME = "valkey-glide"

type Client = GlideClient | GlideClusterClient


# manual: begin
async def connect() -> GlideClient | GlideClusterClient:
    addresses = [NodeAddress(HOST, PORT)]
    credentials = ServerCredentials(username=USERNAME, password=PASSWORD)
    # The default of 250 ms can end during a switchover.
    options: dict[str, Any] = {"credentials": credentials, "request_timeout": 5000}
    if MODE == "Cluster":
        return await GlideClusterClient.create(GlideClusterClientConfiguration(addresses, **options))
    return await GlideClient.create(GlideClientConfiguration(addresses, **options))


# GLIDE connects again, but does not repeat a command that was under way: retry(client.get, "key")
async def retry[T](command: Callable[..., Awaitable[T]], *arguments: object) -> T:
    try:
        return await command(*arguments)
    except glide.ConnectionError:
        return await command(*arguments)
        # manual: end


async def listen(client: Client) -> None:
    while True:
        try:
            await client.get_pubsub_message()
            say("message")
        except Exception as error:
            report(error)
            await asyncio.sleep(PAUSE)


async def run_rounds(client: Client) -> None:
    while True:
        try:
            value = str(time.time_ns()).encode()
            for index in range(KEY_COUNT):
                key = f"{NAME}:{index}"
                await retry(client.set, key, value)
                expect(key, await retry(client.get, key), value)
            await retry(client.publish, value, NAME)
            say("commands")
        except Exception as error:
            report(error)
        await asyncio.sleep(PAUSE)


async def main() -> None:
    if MODE == "Sentinel":
        raise SystemExit(f"{NAME} has no mode {MODE}")
    client = await connect()
    await client.subscribe({NAME})
    await asyncio.gather(listen(client), run_rounds(client))


if __name__ == "__main__":
    asyncio.run(main())
