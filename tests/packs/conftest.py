import zipfile
from pathlib import Path

import pytest

from harness import Stack


class PackStack(Stack):
    def __init__(self):
        super().__init__(DCC_MCP_SKILL_PATHS=str(Path(__file__).parent / "skills"))

    def market(self, *arguments, status=0, **env):
        # The real HOME holds this user's index settings.
        return self.answer("marketplace", *arguments, status=status, **{"HOME": str(Path.home()), **env})

    def load_all(self, pack):
        """Load each skill of a pack, and return how many tools they have."""
        tools = 0
        for name in pack["skills"]:
            status, loaded = self.post("/v1/load_skill", {"skill_name": name})
            assert status == 200, loaded
            _, skill = self.post("/v1/describe", {"skill_name": name})
            assert skill["problems"] == []
            tools += len(skill["tools"])
        return tools


@pytest.fixture(scope="module")
def new_stack():
    return PackStack


@pytest.fixture(scope="module")
def shared():
    with PackStack() as stack:
        stack.start_daemon()
        yield stack


@pytest.fixture
def make_wheel(tmp_path):
    """Makes a wheel whose tool `which` answers with the version that it reads from a helper module."""

    def make(version="1.0", name="studio_pack", package="studio_pack", skill="studio-tools", more=()):
        info, folder = f"{name}-{version}.dist-info", f"{package}/skills/{skill}"
        files = {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Dist: absent\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{package}/__init__.py": "raise RuntimeError('The server was imported')",
            f"{package}/_ops.py": f"VERSION = {version!r}",
            f"{folder}/SKILL.md": f"---\nname: {skill}\ndescription: Tells its version.\n---\n",
            f"{folder}/scripts/which.py": (
                f"from {package} import _ops\ndef main(): return {{'success': True, 'message': _ops.VERSION}}"
            ),
        }
        path = tmp_path / "wheels" / f"{name}-{version}-py3-none-any.whl"
        path.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for entry, text in (files | dict(more)).items():
                if text is not None:
                    archive.writestr(entry, text)
        return path

    return make
