"""An application that uses Valkey GLIDE."""

import asyncio
import time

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


async def connect() -> Client:
    client: Client
    # manual: begin
    addresses = [NodeAddress(HOST, PORT)]
    credentials = ServerCredentials(username=USERNAME, password=PASSWORD)
    if MODE == "Service":
        client = await GlideClient.create(GlideClientConfiguration(addresses, credentials=credentials))
    elif MODE == "Cluster":
        configuration = GlideClusterClientConfiguration(addresses, credentials=credentials)
        client = await GlideClusterClient.create(configuration)
    # manual: end
    else:
        raise SystemExit(f"{NAME} has no mode {MODE}")
    return client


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
                await client.set(key, value)
                expect(key, await client.get(key), value)
            await client.publish(value, NAME)
            say("commands")
        except Exception as error:
            report(error)
        await asyncio.sleep(PAUSE)


async def main() -> None:
    client = await connect()
    await client.subscribe({NAME})
    await asyncio.gather(listen(client), run_rounds(client))


if __name__ == "__main__":
    asyncio.run(main())
