"""An application that uses valkey-py, verifies names, and reads its mounted connection Secret.

It writes without pause over one client that it keeps, and over a new one each time. It never retries,
unless RETRIES is set: then it keeps one client, with the settings that docs/how-to/connecting.md gives.
Each second it prints how many writes have worked and failed, and which password and CA it has.
"""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

from valkey import Valkey, ValkeyCluster
from valkey.backoff import ExponentialBackoff, NoBackoff
from valkey.exceptions import MasterDownError, ReadOnlyError
from valkey.retry import Retry

SECRET = Path("/connection")
IDENTITY = Path("/identity")
IS_CLUSTER = os.environ["MODE"] == "Cluster"
RETRIES = bool(os.environ["RETRIES"])
RETRY = Retry(ExponentialBackoff(cap=0.5, base=0.05), 30)


def read(key: str) -> str:
    return (SECRET / key).read_text()


def patience() -> dict[str, Any]:
    if not RETRIES:
        return {"socket_timeout": 10, "retry": Retry(NoBackoff(), 0)}
    timeouts = {"socket_timeout": 1, "socket_connect_timeout": 1}
    if IS_CLUSTER:
        return timeouts | {"cluster_error_retry_attempts": 100}
    return timeouts | {"retry": RETRY, "retry_on_error": [OSError, ReadOnlyError, MasterDownError]}


def connect() -> Valkey | ValkeyCluster:
    has_identity = (IDENTITY / "tls.key").exists()
    kind = ValkeyCluster if IS_CLUSTER else Valkey
    return kind(  # type: ignore[abstract]  # valkey-py declares a pool that its cluster client lacks
        host=read("host"),
        port=int(read("tls-port")),
        username=read("username"),
        password=read("password"),
        ssl=True,
        ssl_check_hostname=True,
        ssl_ca_certs=str(SECRET / "ca.crt"),
        ssl_certfile=str(IDENTITY / "tls.crt") if has_identity else None,
        ssl_keyfile=str(IDENTITY / "tls.key") if has_identity else None,
        **patience(),
    )


def write(client: Valkey | ValkeyCluster, key: str, value: int) -> None:
    if RETRIES and not IS_CLUSTER:
        RETRY.call_with_retry(lambda: client.set(key, value), lambda _: None)
    else:
        client.set(key, value)


def main() -> None:
    kept = connect()
    written, failures = 0, list[str]()
    while True:
        secret = hashlib.sha256((read("password") + read("ca.crt")).encode()).hexdigest()
        try:
            fresh = kept if RETRIES else connect()
            for number in range(20):
                for client in (kept, fresh):
                    write(client, f"app:{number}", written)
                    written += 1
                time.sleep(0.03)
            if fresh is not kept:
                fresh.close()
        except Exception as error:  # noqa: BLE001 - whatever it is, an application would see it
            failures.append(repr(error))
            time.sleep(0.5)
        print(json.dumps({"written": written, "failures": failures[:3], "secret": secret}), flush=True)


if __name__ == "__main__":
    main()
