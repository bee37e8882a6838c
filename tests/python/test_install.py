"""pip, as an ordinary user: from a git URL to a wheel, and from the wheel to a virtual env."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import larder
from tests.support.programs import program

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534


def test_pip_builds_from_a_git_url_and_installs_the_wheel(scratch, start_daemon):
    daemon = start_daemon("--socket-mode", "0666")
    home, checkout = scratch / "home", scratch / "home" / "checkout"
    # The files as they are now, committed or not.
    for folder in "client", "shm", "docs":
        shutil.copytree(ROOT / folder, checkout / folder)
    for name in "CMakeLists.txt", "MANIFEST.in", "pyproject.toml", "setup.py":
        shutil.copy(ROOT / name, checkout)
    larderd = shutil.copy(program("larderd"), home)  # the build may be out of that user's reach
    user = {}
    if os.getuid() == 0:
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        for path in home, *home.rglob("*"):
            os.chown(path, NOBODY, NOBODY)
        for folder in scratch, daemon.socket.parent:
            folder.chmod(0o755)

    def run(*command, cwd=home):
        # Not optimised, which would take three times as long.
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(home), "CFLAGS": "-O0",
                       "CXXFLAGS": "-O0", "LARDER_SOCKET": str(daemon.socket)}
        return subprocess.check_output(command, cwd=cwd, env=environment, text=True, **user)

    run("git", "init", "-q", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "All",
        cwd=checkout)
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    run(*pip, "wheel", "--no-index", "--no-build-isolation", f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    (wheel,) = home.glob(f"larder-{larder.__version__}-*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*pip, "--python", "venv/bin/python", "install", "--no-index", wheel)

    script = "import larder; larder.Client().set('k', larder.__version__); print(*larder.__path__)"
    package = Path(run("venv/bin/python", "-c", script).strip())
    assert package.is_relative_to(home / "venv")
    assert larder.Client(daemon.socket).get("k") == larder.__version__.encode()
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    (home / "test_fixture.py").write_text("def test(larder_client): larder_client.ping()")
    site = f"PYTHONPATH={package.parent}"
    environment = ("env", "--unset=PYTEST_DISABLE_PLUGIN_AUTOLOAD", site, f"LARDERD={larderd}")
    run(*environment, sys.executable, "-m", "pytest", "test_fixture.py")
    (extension,) = package.glob("*.so")
    dynamic = run("readelf", "--dynamic", extension)
    assert "libc.so" in dynamic and "liblarder" not in dynamic and "STATIC_TLS" not in dynamic
    assert run("nm", "-D", "--defined-only", "-j", extension).split() == ["PyInit__core"]
