import json
import ssl

import trustme

from dcc_bus import home
from dcc_nodes.gateway.access import tokens
from harness import wait_for


def new_token(stack, name, *rights, **scope):
    stack.home.mkdir(exist_ok=True)
    with home.using(stack.home):
        return tokens.create(name, rights or ("tools",), **scope)


class Guest:
    """A caller with a named token of its own."""

    def __init__(self, stack, name, *rights, **scope):
        self.stack, self.name = stack, name
        self.headers = {"Authorization": f"Bearer {new_token(stack, name, *rights, **scope)}"}

    def request(self, verb, path, body=None):
        return self.stack.request(verb, path, body, self.headers)

    def ok(self, verb, path, body=None):
        status, answer = self.request(verb, path, body)
        assert status < 300, answer
        return answer

    def call(self, slug, meta=None, **arguments):
        return self.request("POST", "/v1/call", {"tool_slug": slug, "arguments": arguments, "meta": meta})

    def mcp(self, method, path="/mcp", **params):
        return self.request("POST", path, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})[1]

    def stream(self, path):
        connection = self.stack.connect(timeout=30)
        connection.request("GET", path, headers=self.headers | {"Accept": "text/event-stream"})
        response = connection.getresponse()
        assert response.status == 200
        return response


class Authority:
    def __init__(self, folder, name="ca"):
        self._authority, self._folder, self.file = trustme.CA(), folder, folder / f"{name}.pem"
        self._authority.cert_pem.write_to_path(self.file)
        self.context = ssl.create_default_context(cafile=self.file)

    def flags(self, *names):
        issued, cert, key = self._authority.issue_cert(*names), self._folder / "cert.pem", self._folder / "key.pem"
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        return "--tls-cert", cert, "--tls-key", key


def answer(done, status=0):
    assert done.returncode == status, (done.stdout, done.stderr)
    return json.loads(done.stdout)


def refusal(done):
    return answer(done, 1)["error"]["message"]


def marks(host):
    return host.call("probe__marks")["context"]["marks"]


def settled(stack, run):
    def probe():
        state = stack.get(f"/v1/workflows/{run}?wait_secs=5")
        return (state["terminal"] or state["approvals"]) and state

    return wait_for(probe, "the run")
