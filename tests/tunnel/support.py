"""A relay and agents as processes of a stack."""

import http.client
import json
import secrets
import time
from contextlib import nullcontext

from dcc_bridges.tunnel.tokens import Claims, Issuer
from harness import BIN, free_port, wait_for

RELAY, AGENT = BIN / "dcc-mcp-tunnel-relay", BIN / "dcc-mcp-tunnel-agent"
QUICKLY = ("--reconnect-policy", "constant", "--reconnect-constant-secs", "0.1")


class Relay:
    def __init__(self, stack, *flags, host="127.0.0.1", tls=None):
        self.stack, self.host, self.tls = stack, host, tls
        self.secret = stack.folder / f"secret{secrets.token_hex(4)}"
        self.secret.write_text(secrets.token_urlsafe(48) + "\r\n")
        self.issuer = Issuer(self.secret, host)
        self.ports = {name: free_port() for name in ("agent", "frontend", "ws-frontend", "admin")}
        self.url = f"{'wss' if tls else 'ws'}://{host}:{self.ports['agent']}"
        binds = [f"--{name}-bind={host}:{port}" for name, port in self.ports.items()]
        self._command = [RELAY, "--jwt-secret-file", self.secret, "--public-host", host, *binds, *flags]
        self.start()

    def start(self, *flags):
        self.process = self.stack.spawn(*self._command, *flags)
        wait_for(lambda: self.request("GET", "/healthz", port="admin")[0] == 200, "the relay")

    def token(self, role, name, seconds=600, **claims):
        return self.issuer.mint(role, Claims(name, int(time.time()) + seconds, **claims))

    def client(self, *tunnels, name="rin", **claims):
        return self.token("client", name, tunnels=tunnels, **claims)

    def agent_command(self, stack, token, dcc="python", port=None):
        file = stack.folder / f"token{secrets.token_hex(4)}"
        file.write_text(f"{token}\r\n", encoding="utf-16")  # As PowerShell's `>` does.
        target = f"127.0.0.1:{port or stack.port}"
        return [AGENT, "--relay-url", self.url, "--token-file", file, "--dcc", dcc, "--local-target", target, *QUICKLY]

    def start_agent(self, stack, name, *flags, dcc="python", port=None):
        process = stack.spawn(*self.agent_command(stack, self.token("agent", name), dcc, port), *flags)
        wait_for(lambda: f"{name}.{dcc}" in self.tunnels(), "the tunnel")
        return process

    def tunnels(self):
        _, body = self.request("GET", "/tunnels", self.token("admin", "operator"), port="admin")
        return {row["tunnel_id"]: row for row in body["tunnels"]}

    def connect(self, port="frontend"):
        if not self.tls:
            return http.client.HTTPConnection(self.host, self.ports[port], timeout=60)
        connection = http.client.HTTPSConnection(self.host, self.ports[port], timeout=60, context=self.tls)
        with self.stack.machine.inside() if hasattr(self.stack, "machine") else nullcontext():
            connection.connect()
        return connection

    def send(self, verb, path, token=None, body=None, headers=None, port="frontend"):
        connection = self.connect(port)
        headers = {"Content-Type": "application/json", **(headers or {})}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        connection.request(verb, path, None if body is None else json.dumps(body), headers)
        return connection

    def request(self, *arguments, **options):
        return answer(self.send(*arguments, **options))

    def begin(self, tunnel, tool, token=None, /, **arguments):
        body = {"tool_slug": tool, "arguments": arguments}
        return self.send("POST", f"/tunnel/{tunnel}/v1/call", token or self.client(tunnel), body)

    def call(self, *names, **arguments):
        return answer(self.begin(*names, **arguments))


def answer(connection):
    try:
        response = connection.getresponse()
        return response.status, json.loads(response.read() or b"null")
    finally:
        connection.close()
