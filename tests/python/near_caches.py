"""The system tests' helpers for upstreams, which expect their own folder and their own conftest."""

import os
import sys

import pytest
import system.conftest

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(os.path.dirname(system.conftest.__file__))
    patch.setitem(sys.modules, "conftest", system.conftest)
    from clusters import Cluster  # noqa: F401
    from holding_proxy import Flow, HoldingProxy  # noqa: F401
    from upstreams import DATABASE, link_count, link_info, start_near_cache  # noqa: F401
    from upstreams import server_fixture  # noqa: F401
