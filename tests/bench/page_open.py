"""What an open admin page costs the daemon during a flood of calls: python tests/bench/page_open.py

One client calls a plain Python host without pause for 6 s, with no page and then with Chromium on each of four panels,
for two rounds. It prints the CPU time for each call, of the daemon and its helper processes together, how many
requests the page made each second, and those processes' memory. The browser is not counted.
"""

import json
import sys
import time
from contextlib import nullcontext, redirect_stderr
from io import StringIO
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent))

from admin_page.browser import chromium, show, visit
from harness import Stack

SECS = 6


def cpu_secs(daemon):
    return sum(sum(each.cpu_times()[:2]) for each in (daemon, *daemon.children(recursive=True)))


def flood(stack, host):
    daemon, connection = psutil.Process(stack.daemon.pid), stack.connect()
    body = json.dumps({"tool_slug": host.slug("probe__echo"), "arguments": {"text": "a"}})
    calls, before, end = 0, cpu_secs(daemon), time.monotonic() + SECS
    while time.monotonic() < end:
        connection.request("POST", "/v1/call", body)
        response = connection.getresponse()
        assert response.read() and response.status == 200
        calls += 1
    return calls, (cpu_secs(daemon) - before) / calls * 1e6


with redirect_stderr(StringIO()), Stack() as stack, chromium() as browser:
    stack.start_daemon()
    host = stack.start_host()
    for view in (None, "home", "calls", "instances", "analytics") * 2:
        with visit(browser, stack, view) if view else nullcontext() as page:
            if page:
                show(page, view)
                page.urls.clear()
            calls, micros = flood(stack, host)
            if page:
                page.title()  # Playwright hears of the requests only now.
            asked = len(page.urls) / SECS if page else 0
            daemon = psutil.Process(stack.daemon.pid)
            memory = sum(each.memory_info().rss for each in (daemon, *daemon.children(recursive=True))) / 1e6
        print(f"{view or 'no page':10} {calls:6} calls  {micros:4.0f} us each  {asked:.1f} requests/s  {memory:.1f} MB")
