"""Compiles the Python client's extension, with the client library inside it."""

import re
from glob import glob
from pathlib import Path

from setuptools import Extension, setup

(VERSION,) = re.findall(r"project\(larder VERSION (\S+)", Path("CMakeLists.txt").read_text("utf-8"))
# As one unit, like the CMake build, so that the headers are parsed once.
LIBRARY = [word for source in sorted(glob("client/src/*.cpp")) for word in ("-include", source)]

setup(
    version=VERSION,
    # build/ is CMake's, and setuptools cannot tell when a header has changed.
    options={"build": {"build_base": "build-python", "force": True}},
    ext_modules=[
        Extension(
            "larder._core",
            ["client/python/src/module.cpp"],
            include_dirs=[".", "client/include"],
            define_macros=[
                ("LARDER_VERSION", f'"{VERSION}"'),
                ("LARDER_TLS_MODEL", '"local-dynamic"'),
            ],
            extra_compile_args=["-std=c++20", "-g0", "-fno-plt", "-fvisibility=hidden", *LIBRARY],
            extra_link_args=["-Wl,--version-script=client/python/src/exports.map"],
        )
    ],
)
