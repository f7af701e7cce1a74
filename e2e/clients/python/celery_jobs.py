"""An application that sends jobs to a Celery worker of its own."""

import os
import subprocess
import sys
import threading
import time
from urllib.parse import quote

from application import HOST, MODE, PASSWORD, PAUSE, PORT, SENTINEL_GROUP, SENTINEL_HOST, USERNAME, report, say
from celery import Celery  # type: ignore[import-untyped]

if MODE == "Cluster":
    raise SystemExit(f"celery has no mode {MODE}")

# manual: begin
# Without it, a connection to a pod that has just gone hangs for minutes.
options: dict[str, object] = {"socket_connect_timeout": 5}
credentials = f"{quote(USERNAME, safe='')}:{quote(PASSWORD, safe='')}"
if MODE == "Service":
    app = Celery(broker=f"redis://{credentials}@{HOST}:{PORT}")
else:
    app = Celery(broker=f"sentinel://{credentials}@{SENTINEL_HOST}:26379")
    options |= {"master_name": SENTINEL_GROUP, "sentinel_kwargs": dict(options)}
app.conf.broker_transport_options = options
# manual: end


def announce() -> None:
    say("message")


job = app.task(announce, name="announce")


def run_worker() -> None:
    celery = [sys.executable, "-m", "celery", "--quiet", "--app=celery_jobs"]
    status = subprocess.call([*celery, "worker", "--concurrency=1"])
    say(f"error the worker has ended with {status}")
    os._exit(1)


def main() -> None:
    threading.Thread(target=run_worker, daemon=True).start()
    while True:
        try:
            job.delay()
            say("commands")
        except Exception as error:
            report(error)
        time.sleep(PAUSE)


if __name__ == "__main__":
    main()
