"""A stand-in for the GitHub CLI, with its tracker in the file that GH_STATE names."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("subject", choices=["issue"])
parser.add_argument("verb", choices=["list", "view", "create", "comment"])
parser.add_argument("number", type=int, nargs="?")
for option in ("--repo", "--state", "--limit", "--json", "--search", "--title", "--body-file"):
    parser.add_argument(option)
asked, file = parser.parse_args(), Path(os.environ["GH_STATE"])
state = json.loads(file.read_text())
issues = state["issues"]
assert asked.repo == "github.com/studio/adapter" and os.environ["GH_HOST"] == "github.com"

if state.get("fails") == asked.verb:
    sys.exit("HTTP 502")
if state.get("garbles"):
    print("<html>")
elif state.get("hangs"):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    file.with_name("child").write_text(str(child.pid))
    time.sleep(60)
elif asked.verb == "list":
    found = [issue for issue in issues if issue["state"] == asked.state.upper()]
    if asked.search:
        _, phrase, place = asked.search.split('"')
        keys = place.removeprefix(" in:").split(",")
        found = [each for each in found if each.get("indexed") and any(phrase in str(each[key]) for key in keys)]
    print(json.dumps(found))
elif asked.verb == "view":
    print(json.dumps(issues[asked.number - 1]))
else:
    body = sys.stdin.buffer.read().decode()
    if asked.verb == "create":
        issues.append({"number": len(issues) + 1, "title": asked.title, "state": "OPEN", "body": body, "comments": []})
    else:
        issues[asked.number - 1]["comments"].append({"body": body})
    file.write_text(json.dumps(state))
    print(f"https://{asked.repo}/issues/{asked.number or len(issues)}")
