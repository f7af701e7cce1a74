"""An application that uses redis-py."""

import threading
import time
from typing import Any

from application import (
    CA_FILE,
    HOST,
    KEY_COUNT,
    MODE,
    PASSWORD,
    PAUSE,
    PORT,
    SENTINEL_GROUP,
    SENTINEL_HOST,
    USERNAME,
    expect,
    report,
    say,
)
from redis import Redis, RedisCluster, Sentinel
from redis.client import PubSub

NAME = "redis-py"


def connect() -> Redis | RedisCluster:
    client: Redis | RedisCluster
    # manual: begin
    if MODE == "Service":
        client = Redis(host=HOST, port=PORT, username=USERNAME, password=PASSWORD)
    elif MODE == "Sentinel":
        tls: dict[str, Any] = {"ssl": True, "ssl_ca_certs": CA_FILE} if CA_FILE else {}
        sentinel = Sentinel([(SENTINEL_HOST, 26379)], sentinel_kwargs=tls)
        client = sentinel.master_for(SENTINEL_GROUP, username=USERNAME, password=PASSWORD, **tls)
    elif MODE == "Cluster":
        client = RedisCluster(host=HOST, port=PORT, username=USERNAME, password=PASSWORD)
    # manual: end
    else:
        raise SystemExit(f"{NAME} has no mode {MODE}")
    return client


def listen(subscription: PubSub) -> None:
    while True:
        try:
            message = subscription.get_message(timeout=1)
            if message and message["type"] == "message":
                say("message")
        except Exception as error:
            report(error)
            time.sleep(PAUSE)


def run_round(client: Redis | RedisCluster) -> None:
    value = str(time.time_ns()).encode()
    for index in range(KEY_COUNT):
        key = f"{NAME}:{index}"
        client.set(key, value)
        expect(key, client.get(key), value)
    client.publish(NAME, value)


def main() -> None:
    client = connect()
    subscription = client.pubsub()
    subscription.subscribe(NAME)
    threading.Thread(target=listen, args=[subscription], daemon=True).start()
    while True:
        try:
            run_round(client)
            say("commands")
        except Exception as error:
            report(error)
        time.sleep(PAUSE)


if __name__ == "__main__":
    main()
